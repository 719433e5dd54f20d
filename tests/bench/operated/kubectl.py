"""Times `kubectl apply` of one file until its queues are Ready, with the webhook on."""

import asyncio
import time

from operated.client import is_ready, path_of
from operated.floor import BareOperator
from operated.rows import FLOOR_NAMESPACE, Queues
from support import manifests
from support.webhook import Webhook

SIZES = (100, 1000)
ROUNDS = 3


async def _apply(stage, queues, hand_over=lambda _: None):
    """The seconds until all are Ready."""
    text = manifests.to_yaml(*(manifests.queue(name, lockDuration="30s") for _, name in queues.names))
    cluster, count = stage.cluster.within(queues.names[0][0]), len(queues.names)

    def is_done(change, found):
        if change == "ADDED":
            hand_over(found)
        return is_ready(found)

    async with stage.admin.watch(path_of("queues")) as watch:
        start = time.perf_counter()
        applying = asyncio.to_thread(cluster.kubectl, "apply", "--filename=-", stdin=text)
        await asyncio.gather(applying, watch.until(is_done, count))
        return time.perf_counter() - start


async def measure(stage, results, backend, bus):
    """The floor is the same command with no webhook, and a bare client in the operator's place."""
    webhook = Webhook(stage.cluster)
    for size in SIZES * ROUNDS:
        queues = Queues(stage.admin, [FLOOR_NAMESPACE], size)
        async with BareOperator(stage.as_operator, bus, closes_to_delete=False).running() as hand_over:
            least = await _apply(stage, queues, hand_over)
            await queues.delete(hand_over)
        queues = Queues(stage.admin, [bus["metadata"]["namespace"]], size)
        async with stage.operator(**webhook.settings):
            with webhook.on():
                seconds = await _apply(stage, queues)
            await queues.delete()
        results.add(
            "`kubectl apply` to Ready", backend, size, seconds=seconds, floor_seconds=least, ratio=seconds / least
        )
