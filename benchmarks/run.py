#!/usr/bin/env python3
"""Times the whole `tenon plan` process, reading included, on generated clusters."""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from generate import SCENARIOS

ROOT = Path(__file__).resolve().parent.parent
CASES = ["scale-in", "scale-in:4", "scale-in:22", "right-sized", "right-sized:4", "burst", "burst:10", "gpu"]
COLUMNS = ["Case", "Nodes", "Seconds", "Peak MiB", "$/h before", "$/h after", "Over bound", "Evictions", "Pending"]
# Fixed, so that the age of the nodes does not depend on the day of the run.
NOW = "2026-02-01T00:00:00Z"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=case, metavar="SCENARIO[:SCALE]", help=f"default: {' '.join(CASES)}")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3, help="the median time and the highest memory are shown")
    parser.add_argument("--tenon", type=Path, help="the binary to time; by default a release build is made")
    args = parser.parse_args()
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    tenon = args.tenon or build()
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    for scenario, scale in args.cases or map(case, CASES):
        with TemporaryDirectory() as folder:
            cluster, plan = Path(folder, "cluster.json"), Path(folder, "plan.json")
            generate = [sys.executable, str(ROOT / "benchmarks/generate.py"), scenario]
            measure([*generate, f"--scale={scale}", f"--seed={args.seed}"], cluster)
            command = [str(tenon), "plan", str(cluster), "--now", NOW, "--output", "json"]
            seconds, mib = zip(*(measure(command, plan) for _ in range(args.runs)), strict=True)
            # A child's peak memory starts at its parent's, so this process must never hold a plan.
            with ProcessPoolExecutor(1) as reader:
                nodes, *quality = reader.submit(figures, plan).result()
        print_row([f"{scenario}:{scale:g}", nodes, f"{median(seconds):.2f}", f"{max(mib):.0f}", *quality])


def case(text: str) -> tuple[str, float]:
    scenario, _, scale = text.partition(":")
    if scenario not in SCENARIOS:
        raise argparse.ArgumentTypeError(f"{scenario!r} is not one of {', '.join(SCENARIOS)}")
    return scenario, float(scale or 1)


def build() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--bin", "tenon", "--message-format=json-render-diagnostics"]
    messages = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return next(Path(path) for message in messages if (path := json.loads(message).get("executable")))


def measure(command: list[str], output: Path) -> tuple[float, float]:
    """Runs a command to its end. Returns its wall time in seconds and its peak memory in MiB."""
    with output.open("wb") as file:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=file)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{' '.join(command)} ended with status {child.returncode}")
    return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def figures(file: Path) -> list[str]:
    plan = json.loads(file.read_bytes())
    cost = plan["hourlyCost"]
    nodes = [len(plan["kept"]) + len(plan[key]) for key in ("remove", "launch")]
    return [
        f"{nodes[0]} -> {nodes[1]}",
        f"{cost['before']:.2f}",
        f"{cost['after']:.2f}",
        f"{cost['after'] / cost['lowerBound']:.3f}" if cost["lowerBound"] else "-",
        str(sum("from" in move for move in plan["moves"])),
        str(len(plan["unschedulable"])),
    ]


def print_row(cells: list[str]) -> None:
    widths = [16, 12, *map(len, COLUMNS[2:])]
    print("|", " | ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)), "|", flush=True)


if __name__ == "__main__":
    main()
