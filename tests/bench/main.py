"""Measures Busway, prints each figure beside its target, and saves them all as JSON."""

import argparse
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(1, str(Path(__file__).parents[1] / "e2e"))

import broker
import results

from support import ROOT

# Each is a module with `measure(options)`, which gives a list of figures.
PARTS = {"broker": "broker", "operator": "operator_rows", "growth": "growth", "commands": "commands"}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", choices=PARTS, metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    rows = f"only these, with commas: {', '.join(broker.ROW_NAMES)}; a row of objects.py; a case of the other parts"
    add("--rows", type=lambda text: text.split(","), help=rows)
    add("--rounds", type=int, default=3, help="of the broker's trials (default: 3)")
    add("--seconds", type=float, default=2, help="how long each of the broker's trials sends (default: 2)")
    add("--sizes", nargs="+", metavar="OBJECTS[xROUNDS]", help="for the operator (default: 1000x3 10000)")
    add("--no-peer", action="store_true", help="leave RabbitMQ out")
    add("--bin", type=Path, metavar="DIR", help="a finished build's folder (default: build one as for the image)")
    add("--busway", type=Path, metavar="FILE", help="another busway than the one in that folder")
    add("--data", type=Path, metavar="DIR", default="/var/tmp", help="on the disk to measure (default: /var/tmp)")
    add("--json", type=Path, metavar="FILE", help="for the results (default: bench.json in the build's folder)")
    return parser.parse_args()


def build():
    """As for the image."""
    flags = re.search(r'ENV RUSTFLAGS="(.*)"', (ROOT / "Dockerfile").read_text())[1]
    host = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()
    cargo = ["cargo", "build", "--locked", "--release", "--target", host]
    # The binary is last and alone, or it would get the features that only tests need.
    for selection in (["--workspace", "--bin=fake-arm", "--example=throughput"], ["--package=busway"]):
        subprocess.run([*cargo, *selection], cwd=ROOT, env=os.environ | {"RUSTFLAGS": flags}, check=True)
    metadata = subprocess.check_output(["cargo", "metadata", "--format-version=1", "--no-deps"], cwd=ROOT)
    return Path(json.loads(metadata)["target_directory"], host, "release")


def evict(program):
    """Has it read from the disk. How much of it is resident would otherwise depend on how it was written."""
    with program.open("rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def machine():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{os.process_cpu_count()} {processor} cores and {memory:.0f} GiB"


def main():
    options = parse_arguments()
    options.bin = (options.bin or build()).resolve()
    options.busway = (options.busway or options.bin / "busway").resolve()
    evict(options.busway)
    tempfile.tempdir = os.environ["TMPDIR"] = str(options.data.resolve())
    file, figures = options.json or options.bin / "bench.json", []
    for part in options.parts or PARTS:
        measured = importlib.import_module(PARTS[part]).measure(options)
        for table in results.by_table(measured).values():
            print(f"\n{results.markdown(table)}", flush=True)
        figures += measured
        results.save(file, machine(), figures)
    if not figures:
        sys.exit(f"No row is named {' or '.join(options.rows)}. See --help.")
    print(f"\nThe results are in {file}.")


if __name__ == "__main__":
    main()
