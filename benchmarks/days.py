#!/usr/bin/env python3
"""Runs `tenon simulate` on a small cluster under several kinds of made-up demand, a day each.

The total is the bill, with each restart, launch and minute of waiting at its default cost. It is given over the bill of
a fleet for which all three are free, and which so follows demand as closely as Tenon can.
"""

import argparse
import json
import math
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from generate import QUEUES
from objects import Json
from run import ROOT, build, measure
from simulate import DAY, HOUR, print_row

MINUTE = 60
RESTART, LAUNCH, WAITING_MINUTE = 0.05, 0.05, 0.01
FREE = ["eviction-cost", "launch-cost", "wait-cost", "stabilization-window", "min-node-lifetime"]
COLUMNS = ["Demand", "Bill", "Restarts", "Launches", "Minutes waiting", "Total"]

Levels = Iterator[tuple[float, int]]


def bursts(rng: Random, busy: tuple[int, int], idle: tuple[int, int]) -> Levels:
    at = rng.uniform(0, idle[1])
    while at < DAY:
        yield at, rng.randint(4, 12)
        at += rng.uniform(*busy)
        yield at, 1
        at += rng.uniform(*idle)


def waves(rng: Random, _: int) -> Levels:
    peak = rng.randint(10, 30)
    for at in range(0, DAY, 5 * MINUTE):
        yield at, 1 + round(peak * math.sin(math.pi * at / DAY) ** 2 * rng.uniform(0.9, 1.1))


def noise(rng: Random, _: int) -> Levels:
    for at in range(0, DAY, 5 * MINUTE):
        yield at, rng.randint(8, 12)


def batches(rng: Random, queue: int) -> Levels:
    pods, first = rng.randint(10, 30), rng.randrange(60) * MINUTE
    for at in range(first, DAY, (queue + 1) * HOUR):
        yield at, pods
        yield at + 12 * MINUTE, 0


def broadcasts(rng: Random, queue: int) -> Levels:
    for hour in 4, 13, 20:
        yield hour * HOUR + queue * MINUTE, rng.randint(30, 50)
        yield (hour + 1.5) * HOUR + queue * MINUTE, 3


DEMANDS: dict[str, Callable[[Random, int], Levels]] = {
    "quick-bursts": lambda rng, _: bursts(rng, (MINUTE, 3 * MINUTE), (MINUTE, 5 * MINUTE)),
    "slow-bursts": lambda rng, _: bursts(rng, (15 * MINUTE, HOUR), (15 * MINUTE, 2 * HOUR)),
    "waves": waves,
    "noise": noise,
    "batches": batches,
    "broadcasts": broadcasts,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `tenon simulate`.")
    parser.add_argument("--only", action="append", choices=DEMANDS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tenon", type=Path, help="the binary to run; by default a release build is made")
    args, flags = parser.parse_known_args()
    tenon = args.tenon or build()
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    for name in args.only or DEMANDS:
        with TemporaryDirectory() as folder:
            print_row([name, *run(DEMANDS[name], tenon, args.seed, flags, Path(folder))])


def run(demand: Callable[[Random, int], Levels], tenon: Path, seed: int, flags: list[str], folder: Path) -> list[str]:
    cluster, timeline, output = folder / "cluster.json", folder / "timeline.json", folder / "result.json"
    measure([sys.executable, str(ROOT / "benchmarks/generate.py"), "small", f"--seed={seed}"], cluster)
    rng = Random(seed)
    steps = [
        {"at": int(at), "deployment": queue.name, "replicas": replicas}
        for index, queue in enumerate(QUEUES)
        for at, replicas in demand(rng, index)
        if at < DAY
    ]
    timeline.write_text(json.dumps(steps))

    def simulate(settings: list[str]) -> Json:
        command = [str(tenon), "simulate", str(cluster), f"--timeline={timeline}", "--for=24h", *settings]
        measure([*command, "--quiet", "--output=json"], output)
        result: Json = json.loads(output.read_bytes())
        return result

    result, least = simulate(flags), 24 * simulate([f"--{name}=0" for name in FREE])["costMean"]
    bill, waiting = 24 * result["costMean"], result["missingReplicaSeconds"] / MINUTE
    total = bill + RESTART * result["podRestarts"] + LAUNCH * result["nodesLaunched"] + WAITING_MINUTE * waiting
    counts = [result["podRestarts"], result["nodesLaunched"], round(waiting)]
    return [f"{bill / least:.3f}", *map(str, counts), f"{total / least:.3f}"]


if __name__ == "__main__":
    main()
