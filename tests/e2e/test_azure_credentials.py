"""Both ways of signing in work, and even the trace log holds no token, secret or key."""

import base64
import urllib.parse

import pytest

from support import manifests
from support.azure import TOKEN_PREFIX, Operator
from support.kube import operator_token


def spellings(secret):
    """As it is, as in a form, as in a Kubernetes Secret, and as Rust prints bytes."""
    raw = secret.encode()
    return {secret, urllib.parse.quote_plus(secret), base64.b64encode(raw).decode(), str(list(raw))[1:-1]}


def with_client_secret(arm):
    return arm.settings, arm.settings["AZURE_CLIENT_SECRET"]


def with_workload_identity(arm):
    settings = arm.settings
    del settings["AZURE_CLIENT_SECRET"]
    token = arm.files / "federated-token"
    return settings | {"AZURE_FEDERATED_TOKEN_FILE": token}, token.read_text()


@pytest.mark.parametrize("credential", [with_client_secret, with_workload_identity])
def test_the_trace_log_holds_no_credential(credential, busway, azure_cluster, arm, namespace_name):
    settings, proof = credential(arm)
    team = azure_cluster.new_namespace(namespace_name)
    objects = manifests.shop()

    with Operator(busway, azure_cluster, settings | {"RUST_LOG": "trace"}) as operator:
        team.provision(*objects)
        azure = arm.namespace_of(team)
        keys = azure.keys("topics/orders") + azure.keys("queues/payments")
        arm.wait_for_passes(1)
        public = team.kubectl("get", "servicebus,events", "--output=yaml").stdout
        team.delete(*map(manifests.reference, objects))
        team.wait_gone(*map(manifests.reference, objects))
        assert operator.terminate() == 0

    log = operator.output
    assert "TRACE" in log
    assert len(keys) == 3
    secrets = [TOKEN_PREFIX, proof, operator_token(azure_cluster)]
    secrets += [key[field] for key in keys for field in ("primaryKey", "secondaryKey", "primaryConnectionString")]
    forbidden = {spelling for secret in secrets for spelling in spellings(secret)}
    leaks = [line[:300] for line in (log + public).splitlines() if any(each in line for each in forbidden)]
    assert leaks == []


def test_a_wrong_client_secret_is_reported_but_not_repeated(busway, azure_cluster, arm, namespace_name):
    wrong = "not-the-client-secret"
    settings = arm.settings | {"AZURE_CLIENT_SECRET": wrong, "RUST_LOG": "trace"}
    team = azure_cluster.new_namespace(namespace_name)

    with Operator(busway, azure_cluster, settings) as operator:
        team.apply(manifests.bus())
        message = team.wait_reason("servicebusnamespace/bus", "Reconciling", "BackendError")

    assert wrong not in message + operator.output
