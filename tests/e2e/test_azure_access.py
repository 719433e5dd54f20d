"""RoleAssignments on Azure: keys, their Secrets, and roles for Entra principals."""

from support import manifests
from support.azure import ROLE_ASSIGNMENTS
from support.manifests import bus, queue, role, subscription, topic
from support.process import eventually

DATA_SENDER = "69a216fc-b8fb-44d8-bc22-1f3c2cd27a39"
DATA_RECEIVER = "4f6d3b9b-027b-4f4c-9142-0e5a2a2247e0"
GROUP_ID = "0b5f2f5e-3c1d-4c57-9d0a-6f1e2a3b4c5d"
GROUP = {"entra": {"objectId": GROUP_ID, "type": "Group"}}
WORKER = role("worker", "Queue/jobs", "Sender")


def provision_bus_allowing(team, arm, principals):
    """A class of the team's own, which allows these kinds of principal."""
    spec = arm.bus_class["spec"] | {"policy": {"principals": principals}}
    team.provision(manifests.bus_class(team.namespace, **spec), bus(className=team.namespace))
    return arm.namespace_of(team)


def test_an_entra_principal_has_its_roles_for_as_long_as_they_are_declared(team, arm):
    azure = provision_bus_allowing(team, arm, ["entra"])

    def granted():
        assignments = azure.list(f"queues/jobs/{ROLE_ASSIGNMENTS}").values()
        for each in assignments:
            assert (each["principalId"], each["principalType"]) == (GROUP_ID, "Group")
            assert each["scope"].lower() == f"{azure.resource_id}/queues/jobs".lower()
        return {each["roleDefinitionId"].rpartition("/")[2] for each in assignments}

    team.provision(queue("jobs"), role("staff", "Queue/jobs", "Sender", "Receiver", principal=GROUP))
    assert granted() == {DATA_SENDER, DATA_RECEIVER}

    team.provision(role("staff", "Queue/jobs", "Receiver", principal=GROUP))
    assert granted() == {DATA_RECEIVER}

    team.delete("roleassignment/staff")
    team.wait_gone("roleassignment/staff")
    assert granted() == set()


def test_an_entra_principal_is_refused_unless_the_class_lists_them(team, arm):
    azure = provision_bus_allowing(team, arm, ["sharedAccessKey"])
    team.provision(queue("jobs"))
    team.apply(role("staff", "Queue/jobs", "Owner", principal=GROUP))
    team.wait_reason("roleassignment/staff", "Stalled", "NotPermitted", "entra")
    assert azure.list(f"queues/jobs/{ROLE_ASSIGNMENTS}") == {}


def test_a_key_on_a_subscription_is_refused_and_not_widened_to_the_topic(team, azure):
    team.provision(topic("news"), subscription("all", "news"))
    team.apply(role("reader", "Subscription/all", "Receiver"))
    team.wait_reason("roleassignment/reader", "Stalled", "Invalid", "forward")
    assert azure.keys("topics/news") == []


def test_the_key_and_the_secret_go_with_the_role_assignment(team, azure):
    team.provision(queue("jobs"), WORKER)
    assert len(azure.keys("queues/jobs")) == 1
    team.delete("roleassignment/worker")
    team.wait_gone("roleassignment/worker", "secret/worker")
    assert azure.keys("queues/jobs") == []


def test_a_deleted_secret_is_restored_with_the_same_key(team):
    team.provision(bus(), queue("jobs"), WORKER)
    before = team.secret("worker")
    team.kubectl("delete", "secret/worker")
    assert eventually(lambda: team.secret("worker")) == before


def test_a_secret_that_busway_did_not_make_is_never_overwritten_or_deleted(team):
    team.kubectl("create", "secret", "generic", "worker", "--from-literal=password=mine")
    before = team.get("secret/worker")
    team.provision(bus(), queue("jobs"))

    team.apply(WORKER)
    team.wait_reason("roleassignment/worker", "Stalled", "NameConflict", "secretName")
    team.delete("roleassignment/worker")
    team.wait_gone("roleassignment/worker")

    assert team.get("secret/worker") == before
