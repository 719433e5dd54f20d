"""A fresh broker for one case at one size, and the clocks that its steps are timed with."""

import ctypes
import json
import resource
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from azure.servicebus import parse_connection_string
from azure.servicebus._pyamqp.utils import generate_sas_token
from results import Figure, quantity

from support import manifests
from support.broker import LOOPBACK, Broker, Postgres, issue_credentials
from support.process import free_port, run

# Ten times the work may take this much more. What is quadratic takes up to a hundred times.
TARGET = "≤ 20x"
BATCH = {"Content-Type": "application/vnd.microsoft.servicebus.json"}
BODY = "x" * 1024


class Times(NamedTuple):
    """In milliseconds. `cpu` is that of Busway's processes, without the client's."""

    elapsed: float
    cpu: float


def cpu_seconds(process):
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(process, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Stage(ExitStack):
    """The namespace is empty but for a key that may do everything."""

    def __init__(self, options, is_on_postgres):
        super().__init__()
        self.busway, self.fake_arm, self.samples = options.busway, options.bin / "fake-arm", defaultdict(list)
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        credentials = issue_credentials(self.folder / "credentials")
        store, self.metrics_port = ["--data", self.folder / "store"], free_port()
        if is_on_postgres:
            store = ["--name=bench", "--postgres", self.enter_context(Postgres(self.folder / "postgres")).secret]
        flags = [*store, f"--metrics-address={LOOPBACK}:{self.metrics_port}"]
        self.broker = self.enter_context(Broker(self.busway, "broker", self.folder, credentials, *flags))
        owner = self.write("owner.yaml", manifests.bus(), manifests.role("owner", "ServiceBusNamespace/bus", "Owner"))
        self.broker.apply([owner], self.folder / "secrets")
        self.connection_string = next(self.folder.glob("secrets/*/owner/connectionString")).read_text()
        self.where = [f"--broker=localhost:{self.broker.port}", f"--ca-file={credentials}/ca.crt"]
        self.where.append(f"--admin-token-file={credentials}/admin-token")
        key = parse_connection_string(self.connection_string)
        expiry = int(time.time()) + 3600
        self._token = generate_sas_token("sb://localhost/", key.shared_access_key_name, key.shared_access_key, expiry)
        self._admin_token = (credentials / "admin-token").read_text()
        self._http = self.enter_context(closing(HTTPConnection(LOOPBACK, self.broker.port, timeout=120)))

    def write(self, name, *objects):
        """As JSON, which is YAML too, and which Python writes far faster."""
        (self.folder / name).write_text("\n---\n".join(map(json.dumps, objects)))
        return self.folder / name

    @contextmanager
    def timed(self, title, is_command=False, process=None):
        """`title` has {} for the sizes. A step that is timed again gives the median. `process` is another broker."""

        def cpu():
            return cpu_seconds(process or self.broker.pid) + (children_seconds() if is_command else 0)

        cpu_before, started = cpu(), time.perf_counter()
        yield
        # The broker closes a connection that rests for long. The next request opens another.
        self._http.close()
        self.samples[title].append(Times((time.perf_counter() - started) * 1000, (cpu() - cpu_before) * 1000))

    def command(self, title, *words, runs=1, **options):
        for _ in range(runs):
            with self.timed(title, is_command=True):
                result = run(self.busway, *words, timeout=600, **options)
        return result.stdout

    def request(self, method, path, body=None, headers=None):
        self._http.request(method, path, body, {"Authorization": self._token} | (headers or {}))
        answer = self._http.getresponse()
        answer.text = answer.read().decode()
        assert answer.status < 300, f"{method} {path}: {answer.status} {answer.text}"
        return answer

    def admin(self, method, path, body=None):
        """The operator's API."""
        headers = {"Authorization": f"Bearer {self._admin_token}", "Content-Type": "application/json"}
        return json.loads(self.request(method, f"/busway/v1/{path}", body and json.dumps(body), headers).text or "null")

    def create(self, path, kind, inside=""):
        """With the administration API."""
        spaces = 'xmlns="http://schemas.microsoft.com/netservices/2010/10/servicebus/connect"'
        spaces += ' xmlns:i="http://www.w3.org/2001/XMLSchema-instance"'
        content = f'<content type="application/xml"><{kind}Description {spaces}>{inside}</{kind}Description></content>'
        self.request("PUT", f"/{path}", f'<entry xmlns="http://www.w3.org/2005/Atom">{content}</entry>')

    def fill(self, entity, count, fields=lambda number: {}):
        for start in range(0, count, 100):
            batch = [{"Body": BODY} | fields(number) for number in range(start, min(start + 100, count))]
            self.request("POST", f"/{entity}/messages", json.dumps(batch), BATCH)

    def expect(self, entity_id, **wanted):
        """Fails unless the work that was timed has left these counts."""
        counts = self.admin("POST", "entity", entity_id)["counts"]
        assert {name: counts[name] for name in wanted} == wanted, counts


def perform(options, case, size, is_on_postgres):
    with Stage(options, is_on_postgres) as stage:
        case(stage, size)
    return {title: Times(*map(statistics.median, zip(*each, strict=True))) for title, each in stage.samples.items()}


def compare(options, table, cases, is_on_postgres=False):
    """Runs each case at its usual size and at ten times that."""
    figures = []
    for case, size in cases.items():
        if options.rows and case.__name__ not in options.rows:
            continue
        started = time.perf_counter()
        usual, large = (perform(options, case, each, is_on_postgres) for each in (size, 10 * size))
        print(f"{case.__name__}: {time.perf_counter() - started:.0f} s", file=sys.stderr)
        for title in usual:
            elapsed = " / ".join(quantity(times[title].elapsed, "") for times in (usual, large))
            name, more = "On PostgreSQL. " * is_on_postgres + title.format(f"{size:,}"), {"Elapsed, ms": elapsed}
            figures.append(Figure(table, name, "ms", large[title].cpu, usual[title].cpu, TARGET, more=more))
    return figures
