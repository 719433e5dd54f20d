"""Microsoft's JavaScript SDK against the example under `busway dev`."""


def receive(dev, secret, entity, count, **request):
    answer = dev.javascript(secret, action="receive", entity=entity, count=count, **request)
    assert isinstance(answer, list), answer
    return answer


def totals(messages):
    return [message["total"] for message in messages]


def test_it_sends_to_a_topic_and_receives_what_the_filter_matches(dev):
    assert dev.javascript("checkout-bus", action="send", entity="orders", totals=[40, 100.5, 250]) == 3
    assert totals(receive(dev, "fulfilment-bus", "orders", 2, subscription="large-orders")) == [100.5, 250]
    assert dev.drain("fulfilment-bus", "orders", "large-orders", expect=0) == []


def test_python_receives_its_batch(dev):
    assert dev.javascript("billing-bus", action="sendBatch", entity="payments", totals=list(range(200))) == 200
    assert dev.drain("billing-bus", "payments", expect=200) == list(range(200))


def test_it_receives_and_deletes_what_python_sent(dev):
    dev.send("billing-bus", "payments", 1, 2, 3)
    options = {"receiveMode": "receiveAndDelete"}
    assert totals(receive(dev, "billing-bus", "payments", 3, options=options)) == [1, 2, 3]
    assert dev.drain("billing-bus", "payments", expect=0) == []


def test_a_message_abandoned_too_often_is_dead_lettered(dev):
    dev.send("billing-bus", "payments", 7)
    attempts = receive(dev, "billing-bus", "payments", 3, settle="abandon")
    assert [message["deliveryCount"] for message in attempts] == [0, 1, 2]
    [dead] = receive(dev, "billing-bus", "payments", 1, options={"subQueueType": "deadLetter"})
    assert (dead["total"], dead["deadLetterReason"]) == (7, "MaxDeliveryCountExceeded")


def test_a_sender_key_cannot_receive(dev):
    dev.send("checkout-bus", "orders", 1)
    answer = dev.javascript("checkout-bus", action="receive", entity="orders", subscription="all-orders", count=1)
    assert answer["error"] == "UnauthorizedAccess", answer
