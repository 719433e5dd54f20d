"""Service accounts and disableLocalAuth under `busway dev`."""

import shutil
from contextlib import ExitStack

import pytest
from azure.servicebus import ServiceBusClient, TransportType
from azure.servicebus.management import ServiceBusAdministrationClient

from support import SHOP, manifests, passwordless
from support.dev import DENIED, Dev, order, take, totals
from support.passwordless import LANGUAGES, account, credential_of
from support.process import Daemon, eventually

DEFAULT_PORT = 5672
ONLY_LOOPBACK = ["unshare", "--user", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
WITH_SETTINGS = '. "$0/env" && SERVICEBUS_NAMESPACE=$(cat "$0/fullyQualifiedNamespace") exec "$@"'


def test_stock_credentials_work_with_only_loopback_until_the_role_goes(busway, tmp_path):
    (tmp_path / "shop").mkdir()
    # The settings name files in this folder.
    (folder := tmp_path / "it's $here").mkdir()
    dev = Dev(busway, tmp_path / "shop", folder, port=DEFAULT_PORT)
    dev.command[:0] = ONLY_LOOPBACK
    objects = [manifests.bus(), *(each for language in LANGUAGES for each in passwordless.objects(language))]
    dev.write("all.yaml", *objects)
    with dev, ExitStack() as running:
        assert "and on 5671 for Python with TLS" in dev.stdout
        assert "give WorkloadIdentityCredential" in dev.stdout
        beside_dev = ["nsenter", f"--target={dev.pid}", "--user", "--net", "--preserve-credentials"]
        apps = []
        for language in LANGUAGES:
            start = [*beside_dev, "sh", "-c", WITH_SETTINGS, dev.data / "secrets/shop" / language]
            command = passwordless.command(language, tmp_path)
            apps.append(running.enter_context(Daemon(language, tmp_path, *start, *command, language)))
        for app in apps:
            app.until(lambda app=app: passwordless.assert_received(app.stdout))
            assert "closed" not in app.stdout

        dev.write("all.yaml", *(each for each in objects if not each["metadata"]["name"].endswith("-reads")))
        for app in apps:
            app.until(lambda app=app: passwordless.assert_closed(app.stdout))
        assert 'access refused who="system:serviceaccount:shop:go" what="Listen"' in dev.output


@pytest.fixture
def owner(dev):
    """The folder of the Secret of a service account that owns the example's namespace."""
    dev.write("owner.yaml", manifests.role("owner", "ServiceBusNamespace/bus", "Owner", principal=account("app")))
    return dev.secret("owner", key="token")


def client_of(secret, transport=TransportType.Amqp):
    host = (secret / "fullyQualifiedNamespace").read_text()
    options = {"connection_verify": str(secret / "ca.crt"), "retry_total": 0}
    return ServiceBusClient(
        host, credential_of(secret), custom_endpoint_address=host, transport_type=transport, **options
    )


def test_python_forwards_and_uses_websockets_on_any_port_and_through_a_restart(dev, owner):
    host = (owner / "fullyQualifiedNamespace").read_text()
    admin = ServiceBusAdministrationClient(host, credential_of(owner), connection_verify=str(owner / "ca.crt"))
    admin.create_queue("last")
    dev.crash_and_restart()
    admin.create_queue("first", forward_to="last", forward_dead_lettered_messages_to="last")
    with client_of(owner, TransportType.AmqpOverWebsocket) as bus:
        bus.get_queue_sender("first").send_messages(order(1))
        assert totals(take(bus.get_queue_receiver("last"), 1)) == [1]


def test_a_secret_has_only_the_files_of_its_present_principal(dev, owner):
    dev.write("owner.yaml", manifests.role("owner", "ServiceBusNamespace/bus", "Owner"))
    expected = {file.name for file in dev.secret("checkout-bus").iterdir()}

    def replaced():
        assert {file.name for file in dev.secret("owner").iterdir()} == expected

    eventually(replaced)


def test_disable_local_auth_turns_keys_off_until_it_is_turned_off(dev, owner):
    connection_string = dev.connection_string("checkout-bus")
    with dev.receiver("billing-bus", "payments") as receiver:
        dev.write("bus.yaml", manifests.bus(disableLocalAuth=True))
        dev.wait_for_output("spec.principal.sharedAccessKey cannot work, as the namespace has disableLocalAuth")
        with pytest.raises(DENIED):
            receiver.receive_messages(max_wait_time=60)
    with pytest.raises(DENIED):
        dev.send("checkout-bus", "orders", 1)
    assert "LocalAuthDisabled" in dev.output
    with client_of(owner) as bus:
        bus.get_topic_sender("orders").send_messages(order(200))

    shown = dev.stdout.count("shop/checkout-bus")
    dev.write("bus.yaml", manifests.bus(disableLocalAuth=False))

    def ready_again():
        assert dev.stdout.count("shop/checkout-bus") > shown

    dev.until(ready_again)
    assert dev.connection_string("checkout-bus") == connection_string
    dev.send("checkout-bus", "orders", 300)
    assert dev.drain("fulfilment-bus", "orders", "large-orders", expect=2) == [200, 300]


def test_dev_honours_disable_local_auth_in_an_azure_class(busway, tmp_path):
    dev = Dev(busway, shutil.copytree(SHOP, tmp_path / "shop"), tmp_path)
    azure = {"subscriptionId": "0" * 8 + "-0000" * 3 + "-" + "0" * 12, "resourceGroup": "g", "location": "westeurope"}
    strict = manifests.bus_class("strict", azure=azure | {"ownerId": "test", "disableLocalAuth": True})
    (dev.manifests / "class.yaml").write_text(manifests.to_yaml(strict))
    dev.write("bus.yaml", manifests.bus(className="strict"))
    with dev:
        assert "as the namespace has disableLocalAuth" in dev.output
        assert "running without" not in dev.output
