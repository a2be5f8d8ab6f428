#!/usr/bin/env python3
"""Writes the past of a generated cluster into a Prometheus with default limits, and measures `tenon history` on it.

Each minute is scraped. Every Deployment runs at two thirds of its replicas for a third of each day, and its other
pods are made anew afterwards.
"""

import argparse
import json
import struct
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.error import URLError
from urllib.request import urlopen

from large_cluster import free_port
from objects import Json
from run import ROOT, build, measure

DAY = 86_400
NIGHT = DAY // 3
SCRAPE = 60
# Prometheus takes nothing an hour older than its newest sample.
BATCH = 3600
UNITS = {"m": 1e-3, "Mi": 2**20}

Series = tuple[str, dict[str, str], float]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=7)
    parser.add_argument("--scale", type=float, default=1, help="1 has 13,000 pods")
    parser.add_argument("--tenon", type=Path, help="the binary to run; by default a release build is made")
    args = parser.parse_args()
    tenon, end, address = args.tenon or build(), int(time.time()) // DAY * DAY, f"127.0.0.1:{free_port()}"
    with TemporaryDirectory() as folder:
        cluster, output = Path(folder, "cluster.json"), Path(folder, "result.json")
        measure([sys.executable, str(ROOT / "benchmarks/generate.py"), "scale-in", f"--scale={args.scale}"], cluster)
        flags = ["--config.file=/dev/null", "--web.enable-remote-write-receiver", f"--web.listen-address={address}"]
        prometheus = subprocess.Popen(["prometheus", *flags], cwd=folder, stderr=subprocess.DEVNULL)
        try:
            while prometheus.poll() is None and not is_ready(address):
                time.sleep(0.2)
            backfill(address, json.loads(cluster.read_bytes())["items"], end - args.days * DAY, end)
            now = datetime.fromtimestamp(end, UTC).isoformat()
            flags = [f"--prometheus=http://{address}", f"--since={args.days}d", f"--now={now}", "--output=json"]
            seconds, mib = measure([str(tenon), "history", str(cluster), *flags], output)
        finally:
            prometheus.kill()
            prometheus.wait()
        result = json.loads(output.read_bytes())
    figures = {
        name: result[name]
        for name in ("replayDollars", "floorDollars", "unreplayedShare", "missingSeries", "gapSeconds")
    }
    print(
        json.dumps(
            {"seconds": round(seconds), "peak_mib": mib, "pastDollars": result["past"]["dollars"]} | figures, indent=2
        )
    )


def is_ready(address: str) -> bool:
    try:
        return bool(urlopen(f"http://{address}/-/ready").read())
    except URLError:
        return False


def backfill(address: str, items: list[Json], start: int, end: int) -> None:
    series: list[tuple[bytes, float]] = []
    for at in range(start, end, BATCH):
        if at % DAY in (0, NIGHT):
            series = [
                (encode_labels(labels | {"__name__": name}), value) for name, labels, value in scrape(items, start, at)
            ]
        message = b"".join(field(1, labels + encode_samples(at, value)) for labels, value in series)
        # A block of Snappy may be one literal.
        body = varint(len(message)) + struct.pack("<BI", 63 << 2, len(message) - 1) + message
        urlopen(f"http://{address}/api/v1/write", body).read()
        encode_samples.cache_clear()


def scrape(items: list[Json], start: int, at: int) -> Iterator[Series]:
    """What kube-state-metrics shows from `at` until the next dusk or dawn."""
    sets: dict[tuple[str, str], list[Json]] = defaultdict(list)
    for item in items:
        metadata = item["metadata"]
        if item["kind"] == "Node":
            labels = {
                f"label_{key}".translate(str.maketrans("./-", "___")): it for key, it in metadata["labels"].items()
            }
            yield "kube_node_labels", labels | {"node": metadata["name"]}, 1
            yield "kube_node_created", {"node": metadata["name"]}, start - DAY
        elif item["kind"] == "Pod" and (owner := metadata["ownerReferences"][0])["kind"] == "ReplicaSet":
            sets[metadata["namespace"], owner["name"]].append(item)
    for (namespace, name), pods in sets.items():
        steady = len(pods) - len(pods) // 3
        wanted = steady if at % DAY < NIGHT else len(pods)
        yield "kube_replicaset_spec_replicas", {"namespace": namespace, "replicaset": name}, wanted
        yield "kube_deployment_spec_replicas", {"namespace": namespace, "deployment": name.rsplit("-", 1)[0]}, wanted
        for index, pod in enumerate(pods[:wanted]):
            created = start - DAY if index < steady else at
            own = {"namespace": namespace, "pod": f"{name}-{index}-{created}", "uid": f"{name}-{index}-{created}"}
            yield "kube_pod_info", own | {"created_by_kind": "ReplicaSet", "created_by_name": name}, 1
            yield "kube_pod_created", own, created
            for resource, text in pod["spec"]["containers"][0]["resources"]["requests"].items():
                amount = next(
                    float(text.removesuffix(unit)) * size for unit, size in UNITS.items() if text.endswith(unit)
                )
                yield "kube_pod_container_resource_requests", own | {"container": "main", "resource": resource}, amount


def encode_labels(labels: dict[str, str]) -> bytes:
    return b"".join(field(1, field(1, name.encode()) + field(2, it.encode())) for name, it in sorted(labels.items()))


@cache
def encode_samples(at: int, value: float) -> bytes:
    times = range(at + SCRAPE, at + BATCH + 1, SCRAPE)
    return b"".join(field(2, struct.pack("<BdB", 0x09, value, 0x10) + varint(1000 * second)) for second in times)


def field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + varint(len(content)) + content


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


if __name__ == "__main__":
    main()
