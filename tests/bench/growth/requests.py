"""Through HTTP: the messaging API, the administration API and the operator's API, one request at a time."""

import json
from urllib.parse import urlsplit

from growth.stage import BATCH, BODY
from support import metrics
from support.process import eventually

QUEUE = {"queue": "q"}


def sql_filter(number):
    return f'<Filter i:type="SqlFilter"><SqlExpression>total = {number}</SqlExpression></Filter>'


def correlation_filter(number):
    return f'<Filter i:type="CorrelationFilter"><Label>kind{number}</Label></Filter>'


def key_on(entity):
    return {"scope": {"entity": entity}, "principal": {"key": "app"}}


def page_through(stage, path, count):
    pages = (stage.request("GET", f"{path}?$skip={skip}&$top=100").text for skip in range(0, count, 100))
    assert sum(page.count("</entry>") for page in pages) == count


def http(stage, size):
    stage.create("q", "Queue")
    with stage.timed("HTTP: send, lock and complete {} messages"):
        for _ in range(size):
            stage.request("POST", "/q/messages", BODY)
        for _ in range(size):
            stage.request("DELETE", urlsplit(stage.request("POST", "/q/messages/head").headers["Location"]).path)
    stage.expect(QUEUE, active=0)
    batch = json.dumps([{"Body": "x"}] * size)
    with stage.timed("HTTP: 20 batches of {} messages"):
        for _ in range(20):
            stage.request("POST", "/q/messages", batch, BATCH)
    stage.expect(QUEUE, active=20 * size)


def bodies(stage, size):
    stage.create("q", "Queue")
    with stage.timed("HTTP: send and receive 200 bodies of {} KiB"):
        for _ in range(200):
            stage.request("POST", "/q/messages", BODY * size)
            assert stage.request("DELETE", "/q/messages/head").text == BODY * size


def duplicates(stage, size):
    stage.create("q", "Queue", "<RequiresDuplicateDetection>true</RequiresDuplicateDetection>")
    ids = [[f"{batch}-{number}" for number in range(size)] for batch in range(10)]
    batches = [json.dumps([{"Body": "x", "BrokerProperties": {"MessageId": each}} for each in some]) for some in ids]
    with stage.timed("HTTP: 20 batches of {} messages, half of them duplicates"):
        for batch in batches * 2:
            stage.request("POST", "/q/messages", batch, BATCH)
    stage.expect(QUEUE, active=10 * size)


def expiry(stage, size):
    stage.create("q", "Queue", "<DeadLetteringOnMessageExpiration>true</DeadLetteringOnMessageExpiration>")
    with stage.timed("HTTP: send {} messages, and wait 1 s for them to expire into dead letters"):
        stage.fill("q", size, lambda _: {"BrokerProperties": {"TimeToLive": 1}})
        eventually(lambda: stage.expect(QUEUE, active=0, deadLetter=size))


def queues(stage, size):
    with stage.timed("Administration: create {} queues"):
        for number in range(size):
            stage.create(f"q{number}", "Queue")
    with stage.timed("Administration: list {} queues"):
        page_through(stage, "/$Resources/Queues", size)
    with stage.timed("Scrape the metrics of a broker with {} queues, 10 times"):
        assert all(metrics.get(stage.metrics_port, "/metrics")[0] == 200 for _ in range(10))
    with stage.timed("Administration: read and delete {} queues"):
        for number in range(size):
            stage.request("GET", f"/q{number}")
            stage.request("DELETE", f"/q{number}")


def subscriptions(stage, size):
    stage.create("t", "Topic")
    with stage.timed("Administration: create {} subscriptions with a SQL filter"):
        for number in range(size):
            rule = f"<DefaultRuleDescription>{sql_filter(number)}<Name>total</Name></DefaultRuleDescription>"
            stage.create(f"t/Subscriptions/s{number}", "Subscription", rule)
    with stage.timed("Send 1,000 messages past {} SQL filters"):
        stage.fill("t", 1000, lambda number: {"UserProperties": {"total": number % 100}})
    stage.expect({"subscription": {"topic": "t", "name": "s7"}}, active=10)


def rules(stage, size):
    path = "t/Subscriptions/s"
    stage.create("t", "Topic")
    stage.create(path, "Subscription")
    stage.request("DELETE", f"/{path}/Rules/$Default")
    with stage.timed("Administration: add {} rules to a subscription, with a send after each"):
        for number in range(size):
            stage.create(f"{path}/Rules/r{number}", "Rule", correlation_filter(number))
            stage.request("POST", "/t/messages", "x", {"BrokerProperties": json.dumps({"Label": f"kind{number}"})})
    stage.expect({"subscription": {"topic": "t", "name": "s"}}, active=size)
    with stage.timed("Administration: list and delete {} rules"):
        page_through(stage, f"/{path}/Rules", size)
        for number in range(size):
            stage.request("DELETE", f"/{path}/Rules/r{number}")


def operators_api(stage, size):
    stage.create("q", "Queue")
    model = stage.admin("POST", "entity", QUEUE)["entity"]
    names = [{"queue": f"q{number}"} for number in range(size - 1)]
    with stage.timed("The operator's API: create {} queues, each with a key"):
        for name in names:
            stage.admin("POST", "changes", {"putEntity": model | {"id": name}})
            stage.admin("POST", "changes", {"putGrant": {"id": key_on(name), "roles": ["Sender"]}})
    with stage.timed("The operator's API: rotate {} keys"):
        for name in names:
            stage.admin("POST", "changes", {"renewKey": {"id": key_on(name), "slot": "secondary", "value": "A" * 44}})
    with stage.timed("The operator's API: list {} queues and keys"):
        assert len(stage.admin("GET", "snapshot")["entities"]) == len(stage.admin("GET", "grants")) == size
    with stage.timed("The operator's API: delete {} queues if they are empty"):
        for name in names:
            stage.admin("POST", "changes", {"deleteEntity": {"id": name, "onlyIfEmpty": True}})


CASES = {
    http: 300,
    bodies: 25,
    expiry: 2000,
    duplicates: 300,
    queues: 1000,
    subscriptions: 200,
    rules: 1000,
    operators_api: 1000,
}
