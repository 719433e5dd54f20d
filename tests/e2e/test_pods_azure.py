"""The chart's own pod, RBAC and values against the stand-in for Azure."""

from support import node
from support.azure import FakeArm
from support.kube import RELEASE_NAMESPACE


def chart_values(arm):
    settings = arm.settings
    identity = {"tenantId": settings.pop("AZURE_TENANT_ID"), "clientId": settings.pop("AZURE_CLIENT_ID")}
    del settings["AZURE_CLIENT_SECRET"]
    return node.IMAGE_VALUES | {
        "defaultClass": {"name": "azure", "spec": arm.bus_class["spec"]},
        "azure": identity | {"clientSecret": {"secretName": "azure"}},
        "resync": "2s",
        "extraEnv": [{"name": name, "value": value} for name, value in settings.items()],
        # At the same path as on the node, since the settings name it.
        "extraVolumes": [{"name": "arm", "configMap": {"name": "arm"}}],
        "extraVolumeMounts": [{"name": "arm", "mountPath": str(arm.files)}],
    }


def test_the_example_becomes_ready_and_a_second_pass_writes_nothing(node_cluster, binaries, folder):
    system = node_cluster.within(RELEASE_NAMESPACE)
    with FakeArm(binaries / "fake-arm", folder, "--listen", node.ADDRESS, prefix=node_cluster.prefix) as arm:
        client_secret = arm.settings["AZURE_CLIENT_SECRET"]
        system.kubectl("create", "secret", "generic", "azure", f"--from-literal=clientSecret={client_secret}")
        system.kubectl("create", "configmap", "arm", f"--from-file={arm.files}/ca.crt")
        system.install_chart(chart_values(arm), "--wait", "--timeout=2m")

        shop = node_cluster.provision_example()
        assert ".servicebus.windows.net" in shop.secret("checkout-bus")["connectionString"]
        assert shop.existing(*node.BROKER_WORKLOAD) == []

        calls = len(arm.calls())
        arm.wait_for_passes(2)
        assert arm.writes(since=calls) == []
