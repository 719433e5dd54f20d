"""Only one operator writes at a time."""

import json

from support.azure import Operator
from support.kube import RELEASE_NAMESPACE, operator_kubeconfig
from support.process import eventually


def holder(cluster):
    return cluster.within(RELEASE_NAMESPACE).get("lease/busway-operator")["spec"].get("holderIdentity")


def test_an_operator_that_cannot_list_leaves_the_lease_to_one_that_can(busway, azure_cluster, arm):
    release = azure_cluster.within(RELEASE_NAMESPACE)
    release.kubectl("create", "serviceaccount", "blind")
    release.kubectl("create", "rolebinding", "blind", "--role=busway", f"--serviceaccount={RELEASE_NAMESPACE}:blind")
    release.kubectl("delete", "lease/busway-operator", "--ignore-not-found")
    settings = {"POD_NAME": "blind", "KUBECONFIG": operator_kubeconfig(azure_cluster, "blind")}
    with Operator(busway, azure_cluster, arm.settings | settings, name="blind") as blind:
        blind.wait_for_output("cannot watch")
        assert holder(azure_cluster) == "blind"
        with Operator(busway, azure_cluster, arm.settings) as able:

            def has_taken_over():
                assert "reconciling" in able.output

            eventually(has_taken_over, timeout=120)
            assert (holder(azure_cluster), able.terminate()) == ("operator", 0)


def test_a_second_operator_waits_and_takes_over_when_the_first_stops(busway, azure_cluster, arm):
    with Operator(busway, azure_cluster, arm.settings | {"POD_NAME": "first"}) as first:
        first.wait_for_output("reconciling")
        with Operator(busway, azure_cluster, arm.settings | {"POD_NAME": "second"}, name="second") as second:
            second.wait_for_output("waiting for the Lease")
            assert holder(azure_cluster) == "first"

            assert first.terminate() == 0
            second.wait_for_output("reconciling")
            assert holder(azure_cluster) == "second"

            patch = json.dumps({"spec": {"holderIdentity": "third"}})
            azure_cluster.within("busway-system").kubectl("patch", "lease/busway-operator", "--type=merge", "-p", patch)
            assert second.wait() == 1
