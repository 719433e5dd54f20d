"""Only one operator writes at a time."""

import json

from support.azure import Operator


def test_a_second_operator_waits_and_takes_over_when_the_first_stops(busway, azure_cluster, arm):
    def holder():
        return azure_cluster.within("busway-system").get("lease/busway-operator")["spec"]["holderIdentity"]

    with Operator(busway, azure_cluster, arm.settings | {"POD_NAME": "first"}) as first:
        first.wait_for_output("reconciling")
        with Operator(busway, azure_cluster, arm.settings | {"POD_NAME": "second"}, name="second") as second:
            second.wait_for_output("waiting for the Lease")
            assert holder() == "first"

            assert first.terminate() == 0
            second.wait_for_output("reconciling")
            assert holder() == "second"

            patch = json.dumps({"spec": {"holderIdentity": "third"}})
            azure_cluster.within("busway-system").kubectl("patch", "lease/busway-operator", "--type=merge", "-p", patch)
            assert second.wait() == 1
