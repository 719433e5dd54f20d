"""Each command, as a whole process beside a running broker, at a usual size and at ten times that."""

import json
import random

from growth.clients import QUEUE, go_program
from growth.dev import start_and_edit
from growth.stage import BODY, compare

from support import manifests
from support.azure import FakeArm
from support.process import run

RUNS = 3


def topology(size):
    """In each ten objects: three queues, a topic, three subscriptions with a filter, and three keys."""
    objects = [manifests.bus()]
    for group in range(size // 10):
        objects.append(manifests.topic(f"t{group}"))
        for name in (f"n{group}-{number}" for number in range(3)):
            rules = [{"name": "large", "sqlFilter": f"total > {group}"}]
            objects += [
                manifests.queue(name, lockDuration="30s"),
                manifests.subscription(name, f"t{group}", rules=rules, forwardTo=name),
                manifests.role(name, f"Queue/{name}", "Receiver"),
            ]
    return objects


def objects(stage, size):
    source, secrets = stage.write("objects.yaml", *topology(size)), f"--secrets={stage.folder}/secrets"
    run(stage.busway, "destroy", "--yes", stage.folder / "owner.yaml", *stage.where)
    stage.command("`validate`, {} objects", "validate", source, runs=RUNS)
    stage.command("`graph`", "graph", source, runs=RUNS)
    stage.command("`graph -o svg`", "graph", source, "-o", "svg")
    stage.command("`plan`, all to create", "plan", source, *stage.where)
    stage.command("`apply`, all to create", "apply", "--yes", source, secrets, *stage.where)
    stage.command("`plan`, unchanged", "plan", source, "--detailed-exitcode", *stage.where, runs=RUNS)
    stage.command("`apply`, unchanged", "apply", source, secrets, *stage.where)
    stage.command("`status`", "status", "-f", source, *stage.where, runs=RUNS)
    stage.command("`import`", "import", *stage.where, runs=RUNS)
    stage.command("`destroy`", "destroy", "--yes", source, *stage.where)
    start_and_edit(stage, source)


def azure(stage, size):
    """`fake-arm` is unthrottled, and its CPU time is not counted."""
    with FakeArm(stage.fake_arm, stage.folder) as arm:
        source = stage.write("objects.yaml", arm.bus_class, *topology(size))

        def command(title, *words):
            stage.command(title, *words, source, "--azure-credential=environment", env=arm.settings)

        command("`apply` on Azure, {} objects to create", "apply", "--yes")
        command("`plan` on Azure, unchanged", "plan", "--detailed-exitcode")
        command("`status` on Azure", "status", "-f")
        command("`destroy` on Azure", "destroy", "--yes")


def template(stage, size):
    kind = "Microsoft.ServiceBus/namespaces"
    resources = [{"type": kind, "name": "legacy", "sku": {"name": "Standard"}}]
    for number in range(size):
        name = f"[concat(parameters('bus'), '/q{number}')]"
        resources.append({"type": f"{kind}/queues", "name": name, "properties": {"lockDuration": "PT30S"}})
    schema = "https://schema.management.azure.com/schemas/2019-04-01/deploymentTemplate.json#"
    parameters = {"bus": {"type": "String", "defaultValue": "legacy"}}
    source = stage.write("template.json", {"$schema": schema, "parameters": parameters, "resources": resources})
    assert stage.command("`import`, a template of {} queues", "import", source, runs=RUNS).count("kind: Queue") == size


def drawing(stage, size):
    """Subscriptions that forward to other topics at random, which is the hardest to lay out."""
    topics, chance = [f"t{number}" for number in range(size // 16)], random.Random(1)
    parts = [manifests.bus(), *map(manifests.topic, topics)]
    for number in range(size // 2):
        source, target = chance.sample(topics, 2)
        parts.append(manifests.subscription(f"s{number}", source, forwardTo=target))
    stage.command("`graph -o svg`, a mesh of {} arrows", "graph", stage.write("t.yaml", *parts), "-o", "svg")


def messages(stage, size):
    stage.create("q", "Queue")
    stage.command("`send`, {} messages", "send", "queue/q", "--lines", *stage.where, stdin=f"{BODY}\n" * size)
    peeked = stage.command("`peek`", "peek", "queue/q", f"--count={size}", "-o", "json", *stage.where)
    assert len(json.loads(peeked)) == size
    run(go_program(), "dead-letter", size, env={"CONNECTION_STRING": stage.connection_string})
    stage.command("`redrive`", "redrive", "queue/q", "--yes", *stage.where)
    stage.expect(QUEUE, active=size, deadLetter=0)
    backup = stage.folder / "messages.backup"
    stage.command("`backup`", "backup", backup, *stage.where)
    stage.request("DELETE", "/q")
    stage.command("`restore`", "restore", backup, *stage.where)
    stage.expect(QUEUE, active=size)


def measure(options):
    return compare(options, "commands", {objects: 1000, azure: 100, template: 500, drawing: 50, messages: 2000})
