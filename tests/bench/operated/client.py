"""A Kubernetes client that is light enough not to be the limit: HTTP/1.1 on kept connections, and watches."""

import asyncio
import itertools
import json
import ssl
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import yaml

# As many writes as the operator has in flight for one namespace.
CONCURRENCY = 16
# Nothing that is awaited takes this long, so the benchmark fails and does not hang.
PATIENCE = 900
MERGE = "application/merge-patch+json"


def path_of(plural, namespace="", name="", api="apis/busway.dev/v1alpha1"):
    return "/".join(filter(None, [f"/{api}", namespace and f"namespaces/{namespace}", plural, name]))


def is_ready(found):
    status = found.get("status", {})
    return status.get("observedGeneration") == found["metadata"]["generation"] and any(
        (each["type"], each["status"]) == ("Ready", "True") for each in status.get("conditions", [])
    )


async def for_each(items, action):
    """Calls action on each item, CONCURRENCY at a time."""
    remaining = iter(items)

    async def work():
        for item in remaining:
            await action(item)

    await asyncio.gather(*(work() for _ in range(CONCURRENCY)))


class Client:
    def __init__(self, kubeconfig):
        config = yaml.safe_load(Path(kubeconfig).read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self._server, self._idle = urlsplit(cluster["server"]), []
        self._tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
        self._headers = f"Host: {self._server.netloc}\r\n"
        if "token" in user:
            self._headers += f"Authorization: Bearer {user['token']}\r\n"
        else:
            self._tls.load_cert_chain(user["client-certificate"], user["client-key"])

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for _, writer in self._idle:
            writer.transport.abort()

    async def call(self, method, path, body=None, media_type="application/json"):
        return json.loads(await self.call_for_bytes(method, path, body, media_type))

    async def patch(self, path, body):
        return await self.call("PATCH", path, body, MERGE)

    async def call_for_bytes(self, method, path, body=None, media_type="application/json"):
        reader, writer, status, length = await self._ask(method, path, body, media_type)
        answer = await reader.readexactly(length) if length else b"".join([each async for each in _chunks(reader)])
        self._idle.append((reader, writer))
        if status >= 300:
            raise RuntimeError(f"{method} {path}: {status} {answer.decode()}")
        return answer

    @asynccontextmanager
    async def watch(self, path):
        """The changes from now on."""
        version = (await self.call("GET", f"{path}?limit=1&resourceVersion=0&labelSelector=none"))["metadata"]
        async with aclosing(self._changes(path, version["resourceVersion"])) as changes:
            await anext(changes)
            yield Watch(changes)

    async def _changes(self, path, version):
        """Gives None once it is open. The API server ends a watch that falls behind, so it goes on with another."""
        for attempt in itertools.count():
            reader, writer, status, _ = await self._ask("GET", f"{path}?watch=1&resourceVersion={version}")
            try:
                assert status == 200, f"cannot watch {path}: {status}"
                if attempt == 0:
                    yield None
                rest = b""
                async for chunk in _chunks(reader):
                    *lines, rest = (rest + chunk).split(b"\n")
                    for event in map(json.loads, lines):
                        assert event["type"] != "ERROR", event["object"]
                        version = event["object"]["metadata"]["resourceVersion"]
                        yield event["type"], event["object"]
            finally:
                writer.transport.abort()

    async def _ask(self, method, path, body=None, media_type="application/json"):
        self._idle = [connection for connection in self._idle if not connection[0].at_eof()]
        host, port = self._server.hostname, self._server.port
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection(host, port, ssl=self._tls)
        content = b"" if body is None else json.dumps(body).encode()
        head = (
            f"{method} {path} HTTP/1.1\r\n{self._headers}Content-Type: {media_type}\r\nContent-Length: {len(content)}"
        )
        writer.write(f"{head}\r\n\r\n".encode() + content)
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).lower().split(b"\r\n")
        length = next((int(line.split(b":")[1]) for line in lines if line.startswith(b"content-length:")), None)
        return reader, writer, int(first.split()[1]), length


async def _chunks(reader):
    while size := int(await reader.readline(), 16):
        yield (await reader.readexactly(size + 2))[:-2]
    await reader.readline()


class Watch:
    def __init__(self, events):
        self._events = events

    async def until(self, holds, count=1):
        """Reads until holds(type, object) has been true of `count` different objects, and gives the last."""
        seen = set()
        async with asyncio.timeout(PATIENCE):
            while len(seen) < count:
                change, found = await anext(self._events)
                if holds(change, found):
                    seen.add(found["metadata"]["uid"])
        return found

    async def until_ready(self, count=1):
        return await self.until(lambda _, found: is_ready(found), count)

    async def until_gone(self, count):
        return await self.until(lambda change, _: change == "DELETED", count)
