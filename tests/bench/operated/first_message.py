"""A new in-cluster namespace to its first message, beside a bare StatefulSet with a volume. Both have real pods.

The timing runs inside the cluster's network, as `python -m operated.first_message KUBECONFIG KIND NAMESPACE`.
"""

import asyncio
import base64
import hmac
import socket
import ssl
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPSConnection
from pathlib import Path
from urllib.parse import quote_plus

from operated.client import PATIENCE, Client, path_of
from operated.stage import APPS, CORE
from support import images, manifests, node
from support.broker import issue_credentials

RETRY_SECONDS = 0.02
LABELS = {"app": "bare"}


def measure(binaries, folder, results, rounds):
    if missing := node.missing_prerequisites():
        raise SystemExit(f"the row first-message has real pods, which need {', '.join(missing)}")
    credentials = issue_credentials(folder / "credentials")
    with node.node_cluster(folder, [images.busway_archive(binaries / "busway", folder)]) as cluster:
        cluster.install_chart(node.IMAGE_VALUES, "--wait", "--timeout=2m")

        def timed(kind, number):
            team = cluster.new_namespace(f"{kind}{number}")
            node.provide_volume(team)
            team.kubectl("create", "secret", "generic", "credentials", f"--from-file={credentials}")
            team.kubectl("wait", "--for=create", "serviceaccount/default")
            bench = Path(__file__).parents[1]
            python = ["env", f"PYTHONPATH={bench}:{bench.parent / 'e2e'}", sys.executable, "-m", __name__]
            return float(cluster.run(*python, cluster.kubeconfig, kind, team.namespace).stdout)

        for number in range(rounds):
            least, served, seconds = (timed(kind, number) for kind in ("bare", "served", "bus"))
            for row, floor in {"first message": least, "first message, a Service in the floor": served}.items():
                results.add(row, "broker", 3, seconds=seconds, floor_seconds=floor, ratio=seconds / floor)


async def _run_bare_pod(client, namespace):
    """The same image, until Kubernetes calls it ready. It has no probe, no Service and no client."""
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
    container = {
        "name": "broker",
        "image": f"{images.BUSWAY_REPOSITORY}:{images.TAG}",
        "args": ["broker", "--credentials=/credentials", "--data=/data/broker", "--listen=[::]:5671"],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in ("data", "credentials")],
    }
    pod = {
        "automountServiceAccountToken": False,
        "securityContext": {"runAsNonRoot": True, "fsGroup": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [
            {"name": "data", "persistentVolumeClaim": {"claimName": "busway-bus"}},
            {"name": "credentials", "secret": {"secretName": "credentials"}},
        ],
    }
    workload = {"selector": {"matchLabels": LABELS}, "template": {"metadata": {"labels": LABELS}, "spec": pod}}
    async with client.watch(path_of("statefulsets", namespace, api=APPS)) as watch:
        for plural, api, spec in [("persistentvolumeclaims", CORE, claim), ("statefulsets", APPS, workload)]:
            manifest = {"metadata": {"name": "busway-bus"}, "spec": spec}
            await client.call("POST", path_of(plural, namespace, api=api), manifest)
        await watch.until(lambda _, found: found["status"].get("readyReplicas"))


async def _run_served_pod(client, namespace):
    """The bare pod, until a Service leads to it."""
    spec = {"selector": LABELS, "ports": [{"port": 5671}]}
    await client.call("POST", path_of("services", namespace, api=CORE), {"metadata": {"name": "bare"}, "spec": spec})
    await _run_bare_pod(client, namespace)
    await _once_reachable(lambda: socket.create_connection((f"bare.{namespace}.svc", 5671)).close())


async def _once_reachable(action):
    async with asyncio.timeout(PATIENCE):
        while True:
            with suppress(ConnectionRefusedError):
                return action()
            await asyncio.sleep(RETRY_SECONDS)


async def _send_first_message(client, namespace):
    """Applies a namespace, a queue and a key, and sends with the published Secret, through the Service."""
    async with client.watch(path_of("secrets", namespace, api=CORE)) as watch:
        for manifest in (manifests.bus(), manifests.queue("jobs"), manifests.role("app", "Queue/jobs", "Sender")):
            await client.call("POST", path_of(manifest["kind"].lower() + "s", namespace), manifest)
        published = await watch.until(lambda _, found: found["metadata"]["name"] == "app")
    secret = {key: base64.b64decode(value).decode() for key, value in published["data"].items()}
    host, trust = secret["fullyQualifiedNamespace"], ssl.create_default_context(cadata=secret["ca.crt"])
    headers = {"Authorization": _token(f"https://{host}/jobs", secret["connectionString"])}

    def send():
        with closing(HTTPSConnection(host, context=trust, timeout=60)) as broker:
            broker.request("POST", "/jobs/messages", b"first", headers)
            answer = broker.getresponse()
            assert answer.status == 201, answer.read()

    await _once_reachable(send)


def _token(url, connection_string):
    key = dict(part.split("=", 1) for part in connection_string.split(";"))
    resource, expiry = quote_plus(url), int(time.time()) + 300
    digest = hmac.digest(key["SharedAccessKey"].encode(), f"{resource}\n{expiry}".encode(), "sha256")
    signature = quote_plus(base64.b64encode(digest))
    return f"SharedAccessSignature sr={resource}&sig={signature}&se={expiry}&skn={key['SharedAccessKeyName']}"


async def _time(kubeconfig, kind, namespace):
    async with Client(kubeconfig) as client:
        await client.call("GET", "/version")
        start = time.perf_counter()
        await {"bare": _run_bare_pod, "served": _run_served_pod, "bus": _send_first_message}[kind](client, namespace)
        print(time.perf_counter() - start)


if __name__ == "__main__":
    asyncio.run(_time(*sys.argv[1:]))
