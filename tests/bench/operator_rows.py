"""Runs objects.py, and sets its figures beside their targets."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from objects import ROWS
from results import Figure

BACKENDS = {"azure": "Azure", "broker": "broker"}
# In MiB, by the number of objects.
MOST_MEMORY = {1000: "≤ 40", 10000: "≤ 100"}


def figure(found):
    name, objects = found["row"], found["objects"]
    circumstances = [f"{objects:,} objects"] * (not name.startswith("first message")) + [BACKENDS[found["backend"]]]
    title = ", ".join([name[0].upper() + name[1:], *circumstances])
    if "floor_seconds" in found:
        target = None if name.endswith("in the floor") else "≤ 1.25x"
        return Figure("operator", title, "s", found["seconds"], found["floor_seconds"], target, found["ratio"])
    if "p99_ms" in found:
        target = "≤ 5" if name.startswith("webhook") else "≤ 100"
        return Figure("operator", f"{title}: p99", "ms", found["p99_ms"], target=target)
    if name.startswith("restart"):
        title += f": {found['writes']:.0f} writes"
        return Figure("operator", title, "s", found["seconds"], target="≤ 5", is_spoilt=found["writes"] > 0)
    return Figure("operator", title, "MiB", found["mib"], target=MOST_MEMORY.get(objects))


def measure(options):
    rows = [row for row in ROWS if not options.rows or row in options.rows]
    if not rows:
        return []
    with tempfile.NamedTemporaryFile() as file:
        arguments = [options.bin, "--json", file.name, "--rows", *rows]
        arguments += ["--sizes", *options.sizes] if options.sizes else []
        subprocess.run([sys.executable, Path(__file__).with_name("objects.py"), *arguments], stdout=2, check=True)
        medians = json.loads(Path(file.name).read_text())
    order = list(dict.fromkeys(found["row"] for found in medians))
    return [figure(found) for found in sorted(medians, key=lambda found: order.index(found["row"]))]
