"""`busway dev`: its start, an edit, and signing in without a key."""

import subprocess
import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection

from growth.stage import BODY, Times, cpu_seconds
from support import manifests
from support.broker import LOOPBACK
from support.passwordless import account, credential_of
from support.process import environment, free_port

PATIENCE = 600
EDITS = 5


def read_until(dev, words):
    assert any(words in line for line in dev.stdout), "busway dev has ended"


@contextmanager
def serving(stage, source, port, title=None):
    """With a title, the start is timed."""
    command = [stage.busway, "dev", source, "--data", stage.folder / "dev", f"--port={port}"]
    started = time.perf_counter()
    with subprocess.Popen(command, env=environment({}), stdout=subprocess.PIPE, text=True) as dev:
        deadline = threading.Timer(PATIENCE, dev.kill)
        deadline.start()
        try:
            read_until(dev, "Watching")
            if title:
                stage.samples[title].append(Times((time.perf_counter() - started) * 1000, cpu_seconds(dev.pid) * 1000))
            yield dev
        finally:
            deadline.cancel()
            dev.terminate()


def start_and_edit(stage, source):
    port = free_port()
    with serving(stage, source, port, "`dev`, until it serves"):
        pass
    with serving(stage, source, port, "`dev`, a later start") as dev:
        text = source.read_text()
        for number in range(EDITS):
            with stage.timed("`dev`, from saving an edit to its effect", process=dev.pid):
                source.write_text(text.replace('"30s"', f'"{40 + number}s"', 1))
                read_until(dev, "lockDuration")


def passwordless(stage, size):
    names, port = [f"app{number}" for number in range(size)], free_port()
    roles = [manifests.role(name, "Queue/q", "Sender", principal=account(name)) for name in names]
    with serving(stage, stage.write("apps.yaml", manifests.bus(), manifests.queue("q"), *roles), port) as dev:
        http = HTTPConnection(LOOPBACK, port)
        with stage.timed("Sign in as each of {} service accounts, and send over HTTP", process=dev.pid):
            for name in names:
                with credential_of(stage.folder / "dev/secrets/default" / name) as credential:
                    token = credential.get_token("https://servicebus.azure.net/.default").token
                http.request("POST", "/q/messages", BODY, {"Authorization": f"Bearer {token}"})
                answer = http.getresponse()
                assert (answer.read(), answer.status) == (b"", 201)
