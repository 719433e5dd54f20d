"""Short ways to write Busway's objects. Keyword arguments are the spec."""

import yaml

from support import SHOP

SHOP_SECRETS = ["billing-bus", "checkout-bus", "fulfilment-bus"]


def _object(kind, name, spec):
    return {"apiVersion": "busway.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def bus_class(name, /, **spec):
    return _object("ServiceBusClass", name, spec)


def bus(**spec):
    return _object("ServiceBusNamespace", "bus", spec)


def queue(name, /, **spec):
    return _object("Queue", name, {"busRef": {"name": "bus"}} | spec)


def topic(name, /, **spec):
    return _object("Topic", name, {"busRef": {"name": "bus"}} | spec)


def subscription(name, topic_name, /, **spec):
    return _object("Subscription", name, {"topicRef": {"name": topic_name}} | spec)


def role(name, scope, /, *roles, **spec):
    """A RoleAssignment on `scope` ("Kind/name"), with a key unless a principal is given."""
    kind, scope_name = scope.split("/")
    defaults = {"principal": {"sharedAccessKey": {}}, "scope": {"kind": kind, "name": scope_name}}
    return _object("RoleAssignment", name, defaults | {"roles": list(roles)} | spec)


def reference(manifest):
    return f"{manifest['kind']}/{manifest['metadata']['name']}"


def to_yaml(*manifests):
    return yaml.safe_dump_all(manifests)


def shop():
    """The example's Busway objects, without their namespace, so that they can go into any."""
    documents = [each for file in sorted(SHOP.glob("*.yaml")) for each in yaml.safe_load_all(file.read_text())]
    objects = [each for each in documents if each["kind"] != "Namespace"]
    for each in objects:
        del each["metadata"]["namespace"]
    return objects
