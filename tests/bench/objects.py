"""Times the operator on both backends, beside a bare client that makes the same writes to Kubernetes.

    tests/run exec python tests/bench/objects.py BIN_DIR [--json FILE]

BIN_DIR holds release builds of busway and fake-arm. docs/performance.md has the method.
"""

import argparse
import asyncio
import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

from operated import first_message, kubectl, rows
from operated.stage import BACKENDS, new_stage

# Only "lifecycle" is run at every size. Peak memory comes with each of the first four.
IN_ONE_NAMESPACE = ["lifecycle", "edit", "restart", "webhook"]
ROWS = [*IN_ONE_NAMESPACE, "kubectl", "spread-restart", "first-message"]


def size_and_rounds(text):
    size, _, rounds = text.partition("x")
    return int(size), int(rounds or 1)


def read_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binaries", metavar="BIN_DIR", type=lambda text: Path(text).resolve())
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument(
        "--sizes",
        nargs="+",
        type=size_and_rounds,
        default=[(1000, 3), (10000, 1)],
        metavar="OBJECTS[xROUNDS]",
        help="default: 1000x3 10000. Rows other than lifecycle use the largest",
    )
    parser.add_argument("--namespaces", type=int, default=500, help="for spread-restart; default: 500")
    parser.add_argument("--pod-rounds", type=int, default=5, help="for first-message; default: 5")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the medians here")
    return parser.parse_args()


async def in_one_namespace(arguments, folder, results):
    async with new_stage(arguments.binaries, folder) as stage:
        await stage.add_namespaces([rows.FLOOR_NAMESPACE])
        async with stage.operator():
            buses = {backend: await stage.add_buses(backend, [backend]) for backend in arguments.backends}
        # The API server is slow at first, which would raise the first floor.
        await rows.floor(stage, *next(iter(buses.items())), 200)
        for size, rounds in sorted(arguments.sizes):
            wanted = set(arguments.rows) & set(IN_ONE_NAMESPACE if size == max(arguments.sizes)[0] else ["lifecycle"])
            for backend, bus in list(buses.items()) * (rounds if wanted else 0):
                await rows.one_namespace(stage, results, backend, bus, size, wanted)
        for backend, bus in buses.items() if "kubectl" in arguments.rows else ():
            await kubectl.measure(stage, results, backend, bus)


async def in_many_namespaces(arguments, folder, results, backend):
    size, rounds = max(arguments.sizes)
    async with new_stage(arguments.binaries, folder) as stage:
        await rows.many_namespaces(stage, results, backend, size, arguments.namespaces, rounds)


def main():
    arguments, results = read_arguments(), rows.Results()

    def in_new_folder(measure):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder))
        if arguments.json:
            arguments.json.write_text(json.dumps(results.medians(), indent=2) + "\n")

    if set(arguments.rows) & {*IN_ONE_NAMESPACE, "kubectl"}:
        in_new_folder(lambda folder: asyncio.run(in_one_namespace(arguments, folder, results)))
    if "first-message" in arguments.rows:
        in_new_folder(lambda folder: first_message.measure(arguments.binaries, folder, results, arguments.pod_rounds))
    for backend in arguments.backends if "spread-restart" in arguments.rows else ():
        in_new_folder(lambda folder, on=backend: asyncio.run(in_many_namespaces(arguments, folder, results, on)))
    print("\nMedians")
    results.show()


if __name__ == "__main__":
    main()
