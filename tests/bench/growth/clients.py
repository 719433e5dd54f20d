"""Through Microsoft's SDKs. Most features go through Go's, which costs the least itself."""

import functools
import os
from pathlib import Path

from azure.servicebus import ServiceBusClient, ServiceBusMessage, TransportType

from growth.stage import BODY
from support import ROOT
from support.dev import client, take
from support.process import run

CACHE = Path(os.environ["BUSWAY_TEST_CACHE"])
QUEUE = {"queue": "q"}
ROUND_TRIP = "send, receive and complete {} messages"


@functools.cache
def go_program():
    run("go", "build", "-o", CACHE / "go_bench", "./bench", cwd=ROOT / "tests/sdk/go", timeout=600)
    return CACHE / "go_bench"


def program(stage, title, *command):
    with stage.timed(title):
        run(*command, env={"CONNECTION_STRING": stage.connection_string}, timeout=600)


def in_go(stage, title, scenario, size):
    program(stage, title, go_program(), scenario, size)


def in_python(stage, title, size, **options):
    stage.create("q", "Queue")
    bus = ServiceBusClient.from_connection_string(stage.connection_string, retry_total=0, **options)
    with stage.timed(f"{title}: {ROUND_TRIP}"), bus:
        with bus.get_queue_sender("q") as sender:
            for _ in range(size // 100):
                sender.send_messages([ServiceBusMessage(BODY) for _ in range(100)])
        with bus.get_queue_receiver("q") as receiver:
            for _ in range(size // 100):
                for message in take(receiver, 100):
                    receiver.complete_message(message)
    stage.expect(QUEUE, active=0)


def python(stage, size):
    in_python(stage, "Python", size)


def websockets(stage, size):
    # Over WebSockets this SDK drops the port of the connection string.
    endpoint, transport = f"sb://localhost:{stage.broker.port}", TransportType.AmqpOverWebsocket
    in_python(stage, "Python over WebSockets", size, transport_type=transport, custom_endpoint_address=endpoint)


def partitions(stage, size):
    stage.create("q", "Queue", "<EnablePartitioning>true</EnablePartitioning>")
    assert stage.admin("POST", "entity", QUEUE)["entity"]["settings"]["enablePartitioning"]
    in_go(stage, "Send, receive and complete {} messages in 16 partitions", "round-trip", size)
    stage.expect(QUEUE, active=0)


def javascript(stage, size):
    stage.create("q", "Queue")
    program(stage, f"JavaScript: {ROUND_TRIP}", "node", ROOT / "tests/sdk/javascript/bench.cjs", size)
    stage.expect(QUEUE, active=0)


def go(stage, size):
    stage.create("q", "Queue")
    in_go(stage, f"Go: {ROUND_TRIP}", "round-trip", size)
    stage.expect(QUEUE, active=0)


def in_java(stage, title, source, *arguments):
    stage.create("q", "Queue")
    jvm = ["java", f"--class-path={CACHE}/jars/*", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    program(stage, f"{title}: {ROUND_TRIP}", *jvm, ROOT / "tests/sdk/java/src" / source, *arguments)
    stage.expect(QUEUE, active=0)


def java(stage, size):
    in_java(stage, "Java", "Bench.java", size)


def jms(stage, size):
    in_java(stage, "Qpid JMS, one by one", "JmsBench.java", size, f"amqp://localhost:{stage.broker.port}")


def settling(stage, size):
    stage.create("q", "Queue")
    stage.fill("q", size)
    in_go(stage, "Peek through {} messages", "peek", size)
    in_go(stage, "Lock {}, renew each, and abandon them", "renew", size)
    in_go(stage, "Defer {}, fetch and dead-letter them", "defer", size)
    stage.expect(QUEUE, deadLetter=size)
    in_go(stage, "Receive and complete {} dead letters", "dead-letters", size)
    in_go(stage, "Schedule {} and cancel them", "schedule", size)
    stage.expect(QUEUE, active=0, deadLetter=0, scheduled=0)


def sessions(stage, size):
    stage.create("q", "Queue", "<RequiresSession>true</RequiresSession>")
    stage.fill("q", size, lambda number: {"BrokerProperties": {"SessionId": f"s{number}"}})
    with stage.timed("List {} sessions"), client(stage.connection_string) as bus:
        assert len(list(bus.list_queue_sessions("q"))) == size
    in_go(stage, "Take {} sessions in turn, and write and read their state", "sessions", size)
    stage.expect(QUEUE, active=0)


def links(stage, size):
    for number in range(size):
        stage.create(f"q{number}", "Queue")
    in_go(stage, "Send, peek and receive on each of {} queues, over one connection", "links", size)


CASES = {
    python: 500,
    websockets: 300,
    javascript: 1000,
    go: 1000,
    java: 500,
    jms: 500,
    settling: 1000,
    partitions: 1600,
    sessions: 300,
    links: 200,
}
