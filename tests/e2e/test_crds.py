"""What the API server itself refuses and explains, with no operator running."""

import pytest

from support import manifests
from support.manifests import bus, bus_class, queue, reference, role, subscription, topic
from support.process import refused

SHORT_NAMES = {
    "sbclass": "ServiceBusClass",
    "sbns": "ServiceBusNamespace",
    "sbq": "Queue",
    "sbt": "Topic",
    "sbs": "Subscription",
    "sbra": "RoleAssignment",
}


@pytest.fixture
def team(control_plane, namespace_name):
    return control_plane.new_namespace(namespace_name)


@pytest.mark.parametrize(
    ("field", "manifest"),
    [
        ("maxDeliveryCount", queue("q", maxDeliveryCount=0)),
        ("maxSizeInMegabytes", queue("q", maxSizeInMegabytes=100)),
        ("maxMessageSizeInKilobytes", topic("t", maxMessageSizeInKilobytes=200_000)),
        ("lockDuration", queue("q", lockDuration="soon")),
        ("lockDuration", queue("q", lockDuration="6m")),
        ("lockDuration", subscription("s", "t", lockDuration="PT5M1S")),
        ("duplicateDetectionHistoryTimeWindow", topic("t", duplicateDetectionHistoryTimeWindow="P8D")),
        ("name", queue("q", name="no spaces")),
        ("sqlFilter", subscription("s", "t", rules=[{"name": "no-filter"}])),
        ("lockDurration", queue("q", lockDurration="30s")),
        ("deletionPolicy", queue("q", deletionPolicy="Orphan")),
        ("tier", bus(tier="Gold")),
        ("partitions", bus(tier="Premium", partitions=3)),
        ("rules", subscription("s", "t", rules=[])),
        ("roles", role("r", "Queue/q", "Contributor")),
        ("roles", role("r", "Queue/q")),
        ("inCluster", bus_class("no-backend")),
    ],
    ids=lambda value: value if isinstance(value, str) else value["kind"],
)
def test_a_wrong_value_is_refused_by_name(team, field, manifest):
    assert field in refused(team.apply(manifest, check=False))


@pytest.mark.parametrize(
    ("field", "before", "after"),
    [
        ("busRef", queue("q"), queue("q", busRef={"name": "other"})),
        ("name", queue("q", name="a"), queue("q", name="b")),
        ("name", queue("q", name="a"), queue("q")),
        ("name", queue("q"), queue("q", name="b")),
        ("requiresSession", queue("q"), queue("q", requiresSession=True)),
        ("requiresSession", subscription("s", "t", requiresSession=True), subscription("s", "t")),
        ("requiresDuplicateDetection", topic("t"), topic("t", requiresDuplicateDetection=True)),
        ("enablePartitioning", queue("q", enablePartitioning=True), queue("q", enablePartitioning=False)),
        ("tier", bus(), bus(tier="Premium")),
        ("topicRef", subscription("s", "t"), subscription("s", "other")),
        ("scope", role("r", "Queue/q", "Sender"), role("r", "Queue/other", "Sender")),
    ],
    ids=lambda value: value if isinstance(value, str) else value["kind"],
)
def test_an_immutable_field_cannot_be_changed_set_or_unset(team, field, before, after):
    team.apply(before)
    assert field in refused(team.apply(after, check=False))


def test_other_fields_can_be_edited(team):
    team.apply(queue("q", requiresSession=True))
    team.apply(queue("q", requiresSession=True, lockDuration="2m", maxDeliveryCount=1))
    assert team.get("queue/q")["spec"]["lockDuration"] == "2m"


@pytest.mark.parametrize("duration", ["PT5M", "300s", "1m30s", "PT0.5M", "1500ms", "P0DT1M"])
def test_a_duration_in_range_is_accepted_in_any_spelling(team, duration):
    assert "created" in team.apply(queue("q", lockDuration=duration)).stdout


def test_the_category_lists_every_kind_with_its_readiness(team):
    objects = [*manifests.shop(), bus_class("listed", inCluster={})]
    team.apply(*objects)
    assert sorted(map(reference, team.items("servicebus"))) == sorted(map(reference, objects))
    for short_name, kind in SHORT_NAMES.items():
        assert {each["kind"] for each in team.items(short_name)} == {kind}
        assert {"READY", "AGE"} <= set(team.kubectl("get", short_name).stdout.splitlines()[0].split())


@pytest.mark.parametrize("short_name", SHORT_NAMES)
def test_kubectl_explain_describes_every_field_of_the_spec(control_plane, short_name):
    explanation = control_plane.kubectl("explain", f"{short_name}.spec").stdout
    assert "FIELDS:" in explanation
    assert "<no description>" not in explanation
