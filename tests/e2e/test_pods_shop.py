"""The example on a real node: the chart, an in-cluster broker, and pods with Microsoft's SDK."""

import json
import re

import pytest

from support import CHART, manifests, node
from support.docs import commands_under
from support.node import BROKER_POD, app, received
from support.process import eventually, refused

COUNT_PAYMENTS = """
from pathlib import Path
from azure.servicebus.management import ServiceBusAdministrationClient as Admin

admin = Admin.from_connection_string(Path("/bus/connectionString").read_text(), connection_verify="/bus/ca.crt")
print(admin.get_queue_runtime_properties("payments").active_message_count)
"""


@pytest.fixture(scope="module")
def shop(installed):
    node.provide_volume(installed.within("shop"))
    return installed.provision_example()


def orders_in(shop, subscription):
    return received(app(shop, "fulfilment-bus", "receive", "--subscription", subscription))


def broker_process(shop):
    pod = shop.get(BROKER_POD)
    return pod["metadata"]["uid"], pod["status"]["containerStatuses"][0]["restartCount"]


def service_ports(shop):
    return sorted(each["port"] for each in shop.get("service/busway-bus")["spec"]["ports"])


def replace_broker_pod(shop):
    old = shop.get(BROKER_POD)["metadata"]["uid"]
    shop.kubectl("delete", BROKER_POD, "--wait=false")

    def serving_again():
        [endpoints] = shop.items("endpointslices", "--selector=kubernetes.io/service-name=busway-bus")
        pods = [each["targetRef"]["uid"] for each in endpoints["endpoints"] or [] if each["conditions"]["serving"]]
        assert pods not in ([], [old])

    eventually(serving_again, timeout=120)


def test_every_object_is_ready_and_the_class_too(shop):
    kinds = {each["kind"] for each in shop.items("servicebus")}
    assert kinds == {"ServiceBusClass", "ServiceBusNamespace", "Queue", "Topic", "Subscription", "RoleAssignment"}
    shop.wait_ready("servicebus")


def test_the_example_job_sends_to_the_topic_and_receives_the_filtered_order(shop):
    assert received(node.finish(shop, node.example_job())) == [250]
    assert orders_in(shop, "all-orders") == [40, 250]


def test_the_connection_is_tls_and_is_checked_against_the_secrets_authority(shop):
    secret = shop.secret("billing-bus")
    assert secret["fullyQualifiedNamespace"] == "busway-bus.shop.svc"
    assert "UseDevelopmentEmulator" not in secret["connectionString"]
    assert service_ports(shop) == [443, 5671]

    secret["ca.crt"] = shop.get("configmap/kube-root-ca.crt")["data"]["ca.crt"]
    shop.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "other-ca"}, "stringData": secret})
    assert "CERTIFICATE_VERIFY_FAILED" in app(shop, "other-ca", "send", 1, succeeds=False)


def test_a_sender_key_cannot_receive(shop):
    app(shop, "checkout-bus", "send", 1)
    log = app(shop, "checkout-bus", "receive", "--subscription=all-orders", succeeds=False)
    assert re.search("ServiceBusAuth(orization|entication)Error", log)
    assert orders_in(shop, "all-orders") == [1]


def test_messages_survive_deleting_the_brokers_pod(shop):
    app(shop, "billing-bus", "send", 1, 2, 3)
    assert received(app(shop, "billing-bus", "receive", "--count=1")) == [1]
    replace_broker_pod(shop)
    assert received(app(shop, "billing-bus", "receive")) == [2, 3]


def test_a_new_queue_and_key_need_no_restart(shop):
    before = broker_process(shop)
    shop.provision(manifests.queue("refunds"), manifests.role("refunds", "Queue/refunds", "Sender", "Receiver"))
    app(shop, "refunds", "send", 5)
    assert received(app(shop, "refunds", "receive")) == [5]
    assert broker_process(shop) == before


def test_the_operator_rotates_a_key_and_only_the_value_from_two_rotations_ago_is_refused(shop):
    for counter, copy in enumerate(["first", "second", "third"]):
        key = {"sharedAccessKey": {"rotation": counter}}
        shop.provision(manifests.role("rotating", "Queue/payments", "Sender", principal=key))
        secret = shop.secret("rotating")
        shop.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": copy}, "stringData": secret})
    app(shop, "second", "send", 2)
    app(shop, "third", "send", 3)
    assert re.search("ServiceBusAuth(orization|entication)Error", app(shop, "first", "send", 1, succeeds=False))
    assert received(app(shop, "billing-bus", "receive")) == [2, 3]


def test_the_broker_has_no_kubernetes_credentials(shop):
    volumes = shop.get(BROKER_POD)["spec"]["volumes"]
    sources = [source for volume in volumes for source in volume.get("projected", {}).get("sources", [])]
    assert not any("serviceAccountToken" in source for source in sources)


def test_the_broker_serves_and_restarts_while_the_chart_is_uninstalled(shop):
    app(shop, "billing-bus", "send", 9)
    node.uninstall_chart(shop)
    assert "deletionTimestamp" not in shop.get("servicebusclass/in-cluster")["metadata"]

    replace_broker_pod(shop)
    assert received(app(shop, "billing-bus", "receive")) == [9]

    before = broker_process(shop)
    shop.install_chart(node.IMAGE_VALUES, "--wait", "--timeout=2m")
    shop.provision(manifests.queue("returns"))
    assert broker_process(shop) == before


def test_an_upgrade_hands_over_to_a_new_operator_pod_which_adds_missing_ports_once(shop):
    app(shop, "billing-bus", "send", 7, 8)
    before = broker_process(shop)
    older = {
        "metadata": {"annotations": {"busway.dev/manifest-digest": "older"}},
        "spec": {"ports": [{"name": "amqps", "port": 5671, "targetPort": "amqps"}]},
    }
    shop.kubectl("patch", "service/busway-bus", "--type=merge", f"--patch={json.dumps(older)}")

    shop.helm("upgrade", "busway", CHART, "--reuse-values", "--set=logLevel=debug", "--wait", "--timeout=2m")
    shop.provision(manifests.queue("after-upgrade"))

    def has_every_port():
        assert service_ports(shop) == [443, 5671]

    eventually(has_every_port, timeout=120)
    assert broker_process(shop) == before

    shop.audit_log.write_text("")
    shop.provision(manifests.queue("at-rest"))
    requests = [each for each in shop.operator_requests() if each.get("objectRef", {}).get("resource") == "services"]
    assert {each["verb"] for each in requests} <= {"get"}
    assert received(app(shop, "billing-bus", "receive")) == [7, 8]


def test_the_admin_client_reads_counts_with_the_same_connection_string(shop):
    shop.provision(manifests.role("owner", "ServiceBusNamespace/bus", "Owner"))
    app(shop, "billing-bus", "send", 1, 2)
    job = node.app_job("owner")
    job["spec"]["template"]["spec"]["containers"][0] |= {"command": ["python", "-c", COUNT_PAYMENTS], "args": []}
    assert node.finish(shop, job) == "2\n"


def test_the_commands_in_the_docs_reach_the_broker_through_the_api_server(shop, busway):
    commands = commands_under("messages.md", "In a cluster")
    status, _, peeked, redrive = (shop.run(busway, *words).stdout for words in commands)
    assert re.search(r"queue/payments +Ready +\d+ +0 +0\n", status)
    assert (peeked.split()[-1], "no dead letters" in redrive) == ("hello", True)

    shop.provision(manifests.queue("bulk"), manifests.queue("shut", entityStatus="Disabled"))
    shop.provision(manifests.queue("source", forwardTo="shut"))
    shop.run(busway, "send", "-n", "shop", "source", "--lines", stdin=("x" * 2000 + "\n") * 1500)
    shop.run(busway, "redrive", "-n", "shop", "source", "--to=bulk", "--yes")
    assert re.search(r"queue/bulk +Ready +1500 +0 +0\n", shop.run(busway, "status", "-A", "bulk").stdout)


def test_the_commands_name_the_kubernetes_right_that_is_missing(shop, busway):
    shop.kubectl("create", "serviceaccount", "on-call")
    config = json.loads(shop.kubectl("config", "view", "--output=json").stdout)
    config["users"][0]["user"] = {"token": shop.kubectl("create", "token", "on-call").stdout.strip()}
    config["contexts"][0]["context"]["namespace"] = "shop"
    (shop.folder / "on-call").write_text(json.dumps(config))

    def as_on_call(*words):
        return shop.run(busway, *words, "--kubeconfig", shop.folder / "on-call", check=False)

    def allow(name, *rule):
        shop.kubectl("create", "role", name, *rule)
        shop.kubectl("create", "rolebinding", name, f"--role={name}", "--serviceaccount=shop:on-call")

    def assert_prints(text, *words):
        result = as_on_call(*words)
        assert text in result.stdout + result.stderr
        return result

    assert "is forbidden" in refused(as_on_call("status"))
    allow("objects", "--verb=list", "--resource=sbns,sbq,sbt,sbs,sbra")
    status = eventually(lambda: assert_prints("no counts: you may not get the Secret shop/busway-bus-admin", "status"))
    assert re.search(r"queue/payments +Ready\n", status.stdout)
    allow("key", "--verb=get", "--resource=secrets", "--resource-name=billing-bus")
    eventually(lambda: assert_prints("get and create on pods/portforward", "peek", "payments", "--secret=billing-bus"))
    allow("tunnel", "--verb=get,create", "--resource=pods/portforward")
    eventually(lambda: assert_prints("No dead letters", "peek", "payments", "-d", "--secret=billing-bus"))
