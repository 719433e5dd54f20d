"""Sends and receives orders with Microsoft's SDK, given only a Secret that Busway made."""

import argparse
import json
import sys
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from azure.servicebus import ServiceBusClient, ServiceBusMessage
from azure.servicebus.exceptions import ServiceBusError


@dataclass(frozen=True)
class Secret:
    """A RoleAssignment's Secret as a folder: a file for each key, the same on every backend."""

    folder: Path

    @property
    def entity(self) -> str:
        return (self.folder / "entityPath").read_text()

    def client(self) -> ServiceBusClient:
        return ServiceBusClient.from_connection_string(
            (self.folder / "connectionString").read_text(),
            connection_verify=str(self.folder / "ca.crt"),
        )


def send(secret: Secret, totals: list[int]) -> None:
    # Filters see application properties, never the body.
    orders = [
        ServiceBusMessage(json.dumps({"total": total}), application_properties={"total": total}) for total in totals
    ]
    # A topic's sender and a queue's are the same thing, so this serves both.
    with secret.client() as client, client.get_topic_sender(secret.entity) as sender:
        sender.send_messages(orders)
    for order in orders:
        print(f"sent {order}")


def receive(secret: Secret, subscription: str | None, count: int | None, wait: float) -> None:
    with secret.client() as client:
        if subscription:
            receiver = client.get_subscription_receiver(secret.entity, subscription, max_wait_time=wait)
        else:
            receiver = client.get_queue_receiver(secret.entity, max_wait_time=wait)
        with receiver:
            for order in islice(receiver, count):
                print(f"received {order}", flush=True)
                receiver.complete_message(order)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("secret", type=Path, help="the folder with the Secret's keys")
    commands = parser.add_subparsers(dest="command", required=True)
    sending = commands.add_parser("send", help="send an order for each total")
    sending.add_argument("totals", type=int, nargs="+")
    receiving = commands.add_parser("receive", help="print and complete orders")
    receiving.add_argument("--subscription", help="which one, if the Secret is for a topic")
    receiving.add_argument("--count", type=int, help="stop after this many orders")
    receiving.add_argument("--wait", type=float, default=3, help="stop after this many idle seconds (3)")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    secret = Secret(arguments.secret)
    try:
        if arguments.command == "send":
            send(secret, arguments.totals)
        else:
            receive(secret, arguments.subscription, arguments.count, arguments.wait)
    except (OSError, ServiceBusError) as error:
        sys.exit(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
