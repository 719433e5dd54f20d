"""A throwaway cluster, seen through kubectl and Helm."""

import base64
import json
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from support import CHART, ROOT, SHOP, manifests
from support.process import diagnosed, eventually, run

SCRIPTS = ROOT / "tests/cluster"
RELEASE_NAMESPACE = "busway-system"
OPERATOR_USER = f"system:serviceaccount:{RELEASE_NAMESPACE}:busway"
# With no node, nothing is behind the webhook's Service. support/webhook.py aims it at a process.
NODELESS_VALUES = {"defaultClass": {"create": False}, "webhook": {"enabled": False}}
POD_SECURITY = "pod-security.kubernetes.io/enforce"


def conditions(obj):
    return {each["type"]: each for each in obj.get("status", {}).get("conditions", [])}


def assert_ready(obj):
    found = conditions(obj)
    assert {kind: each["status"] for kind, each in found.items()} == {"Ready": "True"}, (
        f"{manifests.reference(obj)}: {found}"
    )
    assert obj["status"]["observedGeneration"] == obj["metadata"]["generation"]


@dataclass(frozen=True)
class Kube:
    """Objects are named "kind/name", and are in `namespace` unless they say otherwise."""

    folder: Path
    kubeconfig: Path
    prefix: tuple = ()
    namespace: str = "default"

    def run(self, *command, **options):
        caches = self.folder / "cache"
        env = {"KUBECONFIG": self.kubeconfig, "KUBECACHEDIR": caches, "HELM_CACHE_HOME": caches}
        return run(*self.prefix, *command, env=env, **options)

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", "--namespace", self.namespace, *arguments, **options)

    def helm(self, *arguments, **options):
        return self.run("helm", "--namespace", RELEASE_NAMESPACE, *arguments, **options)

    def install_chart(self, values, *flags, chart=CHART):
        self.helm("install", "busway", chart, "--values=-", *flags, stdin=json.dumps(values))

    def within(self, namespace):
        return replace(self, namespace=namespace)

    def new_namespace(self, name):
        metadata = {"name": name, "labels": {POD_SECURITY: "restricted"}}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        return self.within(name)

    def apply(self, *objects, check=True):
        return self.kubectl("apply", "--filename=-", stdin=manifests.to_yaml(*objects), check=check)

    def provision(self, *objects):
        self.apply(*objects)
        self.wait_ready(*map(manifests.reference, objects))

    def provision_example(self):
        """Applies the example's files as they are, and returns the namespace that they name."""
        shop = self.within("shop")
        shop.kubectl("apply", "--filename", SHOP)
        shop.wait_ready(*map(manifests.reference, manifests.shop()))
        return shop

    def patch(self, reference, /, **spec):
        self.kubectl("patch", reference, "--type=merge", "--patch", json.dumps({"spec": spec}))

    def delete(self, *references):
        self.kubectl("delete", "--wait=false", *references)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "--output=json", *arguments).stdout)

    def items(self, *arguments):
        found = self.get(*arguments)
        return found.get("items", [found])

    def existing(self, *references):
        return self.kubectl("get", "--ignore-not-found", "--output=name", *references).stdout.split()

    def secret(self, name):
        data = self.get(f"secret/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def wait_ready(self, *references):
        eventually(lambda: [assert_ready(each) for each in self.items(*references)], timeout=120)

    def wait_gone(self, *references):
        def gone():
            assert self.existing(*references) == []

        eventually(gone, timeout=120)

    def wait_reason(self, reference, state, reason, *words):
        """Waits until the object is `state` (Reconciling or Stalled) for `reason`, in a message with these words."""

        def explained():
            found = conditions(self.get(reference))
            summary = {kind: (each["status"], each["reason"]) for kind, each in found.items()}
            assert summary == {"Ready": ("False", reason), state: ("True", reason)}, f"{reference}: {found}"
            assert found["Ready"]["message"] == found[state]["message"]
            for word in words:
                assert word in found[state]["message"]
            return found[state]["message"]

        return eventually(explained)

    def wait_event(self, reference, **fields):
        kind, name = reference.split("/")

        def reported():
            events = self.items("events", f"--field-selector=involvedObject.kind={kind},involvedObject.name={name}")
            assert fields in [{field: event.get(field) for field in fields} for event in events]

        eventually(reported)

    @property
    def audit_log(self):
        return self.folder / "audit.jsonl"

    def operator_requests(self):
        return read_json_lines(self.audit_log)

    def assert_operator_was_never_denied(self):
        # Admission answers 403 too, in a namespace that is being deleted. This is the authorizer's verdict alone.
        denied = {
            f"{request['verb']} {request['requestURI']}"
            for request in self.operator_requests()
            if request.get("annotations", {}).get("authorization.k8s.io/decision") == "forbid"
        }
        assert not denied, "the chart's RBAC does not cover all that the operator asks"

    def describe(self):
        views = ["pods,persistentvolumeclaims,events", "servicebus"]
        tables = [self.kubectl("get", view, "--all-namespaces", "--output=wide", check=False) for view in views]
        return "\n".join(table.stdout[-6000:] for table in tables)


def read_json_lines(path):
    # What follows the last newline is still being written.
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


@contextmanager
def cluster(script, kube):
    """Runs one of the cluster scripts in kube.folder, with an audit log of the operator's requests."""
    policy = kube.folder / "audit-policy.json"
    rules = [{"level": "Metadata", "users": [OPERATOR_USER], "omitStages": ["RequestReceived"]}]
    policy.write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}))
    flags = f"--audit-policy-file={policy} --audit-log-path={kube.audit_log}"
    try:
        run(script, "up", kube.folder / "cluster", env={"API_FLAGS": flags}, timeout=300)
        kube.new_namespace(RELEASE_NAMESPACE)
        with diagnosed(f"objects in {kube.folder.name}", kube.describe):
            yield kube
    finally:
        run(script, "down", kube.folder / "cluster")

    kube.assert_operator_was_never_denied()


def control_plane(folder):
    return cluster(SCRIPTS / "control-plane.sh", Kube(folder, folder / "cluster/kubeconfig"))


@cache
def operator_token(kube, account="busway"):
    return kube.within(RELEASE_NAMESPACE).kubectl("create", "token", account).stdout.strip()


def operator_kubeconfig(kube, account="busway"):
    """A kubeconfig with the chart's service account, so that every test also tests the chart's RBAC."""
    config = json.loads(kube.kubectl("config", "view", "--output=json").stdout)
    config["users"][0]["user"] = {"token": operator_token(kube, account)}
    config["contexts"][0]["context"]["namespace"] = RELEASE_NAMESPACE
    path = kube.folder / f"{account}.kubeconfig"
    path.write_text(json.dumps(config))
    return path
