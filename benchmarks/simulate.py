#!/usr/bin/env python3
"""Runs `tenon simulate` on generated clusters: how calm Tenon stays, how far it shrinks, and how long that takes."""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from objects import Json
from run import ROOT, build, measure

HOUR = 3600
DAY = 24 * HOUR
ROLLOUT_AT = 2 * HOUR
ROLLOUT_GRACE = 30 * 60
COLUMNS = ["Case", "Seconds", "Peak MiB", "Nodes", "Mean $/h", "Restarts", "Launches", "Finding"]


@dataclass(frozen=True)
class Case:
    """`finding` puts the figure that the case is about into words."""

    cluster: list[str]
    flags: list[str]
    finding: Callable[[Json], str]
    timeline: Callable[[Random], list[Json]] = lambda _: []
    on_spot: bool = False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: {' '.join(CASES)}")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tenon", type=Path, help="the binary to run; by default a release build is made")
    args = parser.parse_args()
    if unknown := [name for name in args.cases if name not in CASES]:
        parser.error(f"{unknown[0]!r} is not one of {', '.join(CASES)}")
    tenon = args.tenon or build()
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    for name in args.cases or CASES:
        with TemporaryDirectory() as folder:
            print_row([name, *run(CASES[name], tenon, args.seed, Path(folder))])


def run(case: Case, tenon: Path, seed: int, folder: Path) -> list[str]:
    cluster, timeline, output = folder / "cluster.json", folder / "timeline.json", folder / "result.json"
    measure([sys.executable, str(ROOT / "benchmarks/generate.py"), *case.cluster, f"--seed={seed}"], cluster)
    if case.on_spot:
        cluster.write_text(cluster.read_text().replace('"on-demand"', '"spot"'))
    timeline.write_text(json.dumps(case.timeline(Random(seed))))
    command = [str(tenon), "simulate", str(cluster), f"--timeline={timeline}", f"--seed={seed}", *case.flags]
    seconds, mib = measure([*command, "--quiet", "--output=json"], output)
    result = json.loads(output.read_bytes())
    return [
        f"{seconds:.1f}",
        f"{mib:.0f}",
        f"{result['nodesBefore']} -> {result['nodesAfter']}",
        f"{result['costMean']:.2f}",
        str(result["podRestarts"]),
        str(result["nodesLaunched"]),
        case.finding(result),
    ]


def lower_requests(_: Random) -> list[Json]:
    return [{"at": ROLLOUT_AT, "kind": "rollout", "cpu": "70%"}]


def settling(result: Json) -> str:
    last = max(result["secondsToLastRestart"] or 0, result["secondsToLastLaunch"] or 0)
    return f"{result['costAfter'] / result['floor']:.3f} x bound; last restart or launch after {last / 60:.0f} min"


def after_rollout(result: Json) -> str:
    finished = result["secondsToLastRollout"]
    if finished is None or finished + ROLLOUT_GRACE > result["seconds"]:
        return "the rollouts did not finish in time"
    cost = [point["cost"] for point in result["series"] if point["at"] <= finished + ROLLOUT_GRACE][-1]
    return f"{cost / result['floorAfter']:.3f} x new bound, 30 min after the last rollout"


def turnover(result: Json) -> str:
    """Leaves out the first day, in which the cluster shrinks."""
    settled = [point for point in result["series"] if point["at"] > DAY]
    node_days = sum(point["nodes"] for point in settled) * result["series"][0]["at"] / DAY
    return f"{sum(point['launches'] for point in settled) / node_days:.2%} of nodes replaced a day"


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


CASES = {
    "day": Case(["scale-in"], ["--for=24h"], settling),
    "rollout": Case(["scale-in"], ["--for=4h"], after_rollout, lower_requests),
    "spot-week": Case(["scale-in", "--scale=0.25"], ["--for=7d", "--spot-price-wander=10%"], turnover, on_spot=True),
}

if __name__ == "__main__":
    main()
