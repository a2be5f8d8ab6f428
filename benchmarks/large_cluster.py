#!/usr/bin/env python3
"""Has `tenon run` take over a large cluster, and times a pending pod's NodeClaim while a consolidation is planned.

The API server is a stand-in, and consolidation is only observed. Memory and CPU are read from Linux's /proc.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import TypeVar

import objects
from generate import DAEMONS, FLEET, round_size, running_cluster
from objects import ZONE, ZONES, Json, Size, Workload
from run import build
from stand_in import Server, Store

T = TypeVar("T")

REPLICAS_PER_NODE = 26
BATCH_IDLE_SECONDS = 1
QUIET_SECONDS = 10
PATIENCE_SECONDS = 900
NODE_CLASS = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "main"}
KARPENTERS_HASH = {"karpenter.sh/nodepool-hash": "1", "karpenter.sh/nodepool-hash-version": "v3"}
TOO_LARGE_FOR_ANY_NODE = Workload("team-0", "latecomer", Size(63_000, 1024))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000, help="each comes with 30 pods")
    parser.add_argument("--idle", type=int, default=60, help="seconds over which the idle CPU is measured")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tenon", type=Path, help="the binary to run; by default a release build is made")
    parser.add_argument("--keep", type=Path, help="where to save Tenon's log")
    args = parser.parse_args()
    tenon, (store, server) = args.tenon or build(), serve(Random(args.seed), args.nodes)
    with TemporaryDirectory() as folder:
        log, port = args.keep or Path(folder, "tenon.log"), free_port()
        process = start(tenon, server, Path(folder), log, port)
        try:
            print(json.dumps(measure(process, store, log, port, args.idle), indent=2))
        finally:
            process.kill()
            process.wait()


def serve(rng: Random, nodes: int) -> tuple[Store, Server]:
    store = Store()
    for item in cluster(rng, nodes):
        store.load(item["kind"].lower() + ("es" if item["kind"].endswith("s") else "s"), item)
    server = Server(store)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return store, server


def measure(process: subprocess.Popen[bytes], store: Store, log: Path, metrics_port: int, idle: int) -> Json:
    def wait_for(what: str, probe: Callable[[], T | None]) -> T:
        end = time.time() + PATIENCE_SECONDS
        while (value := probe()) is None:
            if process.poll() is not None or time.time() > end:
                sys.exit(f"gave up waiting until {what}:\n{log.read_text()[-2000:]}")
            time.sleep(0.1)
        return value

    def written(resource: str) -> float | None:
        return next((at for at, method, name in store.writes if (method, name) == ("POST", resource)), None)

    def last_write() -> float:
        return next(at for at, _, resource in reversed(store.writes) if resource != "leases")

    started, size = time.time(), {"nodes": len(store.objects["nodes"]), "pods": len(store.objects["pods"])}
    # The webhook's probe comes just before the first consolidation is planned.
    probed = wait_for("the webhook is probed", lambda: written("pods"))
    pending = time.time()
    store.put("pods", objects.pod(TOO_LARGE_FOR_ANY_NODE, 0, None))
    claimed = wait_for("a claim is made", lambda: written("nodeclaims"))
    launched = wait_for("its node is launched", lambda: written("nodes"))
    plan = wait_for("the consolidation is planned", lambda: first_entry(log, '"PlanConsolidation"'))
    plan_end = datetime.fromisoformat(plan["time"]).timestamp()
    wait_for("the writes have ended", lambda: time.time() > last_write() + QUIET_SECONDS or None)
    settled, before, writes = last_write(), cpu_seconds(process.pid), len(store.writes)
    time.sleep(idle)
    idle_cpu, peak = cpu_seconds(process.pid) - before, peak_mib(process.pid)
    scrape_began, page = time.time(), scrape(metrics_port)
    return size | {
        "seconds_to_act": round(probed - started, 1),
        "seconds_to_plan_consolidation": round(plan["millis"] / 1000, 1),
        "batch_closed_during_that_plan": 0 < plan_end - pending - BATCH_IDLE_SECONDS < plan["millis"] / 1000,
        "seconds_from_batch_to_claim": round(claimed - pending - BATCH_IDLE_SECONDS, 2),
        "seconds_from_claim_to_launch": round(launched - claimed, 2),
        "seconds_to_settle": round(settled - started),
        "idle_cpu_percent": round(100 * idle_cpu / idle, 2),
        "idle_writes_but_the_lease": sum(resource != "leases" for _, _, resource in store.writes[writes:]),
        "peak_mib": peak,
        "scrape_seconds": round(time.time() - scrape_began, 1),
        "scrape_mib": page >> 20,
        "peak_mib_with_scrape": peak_mib(process.pid),
    }


def cluster(rng: Random, nodes: int) -> Iterator[Json]:
    """The generated cluster as Karpenter's kwok provider would have left it."""
    yield objects.item("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass", "main", {}, {})
    yield from map(objects.daemon_set, DAEMONS)
    template = {"nodeClassRef": NODE_CLASS, "requirements": [], "expireAfter": "Never"}
    for item in running_cluster(rng, nodes, round_size, density=REPLICAS_PER_NODE):
        if item["kind"] == "NodePool":
            item["metadata"]["annotations"], item["spec"]["template"]["spec"] = KARPENTERS_HASH, template
        elif item["kind"] == "Node":
            name, labels = item["metadata"]["name"], item["metadata"]["labels"]
            labels["karpenter.kwok.sh/kwoknodeclass"], item["spec"]["providerID"] = "main", f"kwok://{name}"
            item["metadata"]["finalizers"] = ["karpenter.sh/termination"]
            metadata = item["metadata"] | {"uid": f"claim-{name}", "annotations": KARPENTERS_HASH, "generation": 1}
            conditions = [objects.condition(kind) for kind in ("Launched", "Registered", "Initialized", "Ready")]
            status = item["status"] | item["spec"] | {"nodeName": name, "conditions": conditions}
            yield objects.item("karpenter.sh/v1", "NodeClaim", name, metadata, template) | {"status": status}
        yield item


def instance_types() -> Iterator[Json]:
    families = {name.split(".")[0] for name in FLEET}
    for name, room in objects.allocatable_by_type().items():
        if name.split(".")[0] in families and 3_000 < room.millicores < 100_000:
            price = round(room.millicores / 1000 * 0.033 + room.mib / 1024 * 0.003, 4)
            sold = [{"karpenter.sh/capacity-type": "on-demand", ZONE: zone} for zone in ZONES]
            terms = [[{"key": key, "operator": "In", "values": [value]} for key, value in it.items()] for it in sold]
            yield {
                "name": name,
                "architecture": "amd64",
                "operatingSystems": ["linux"],
                "resources": room.quantities() | {"pods": str(room.pods)},
                "offerings": [{"Price": price, "Available": True, "Requirements": term} for term in terms],
            }


def write_inputs(server: Server, folder: Path) -> None:
    kubeconfig = {
        "current-context": "stand-in",
        "clusters": [{"name": "stand-in", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
        "contexts": [{"name": "stand-in", "context": {"cluster": "stand-in"}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    (folder / "types.json").write_text(json.dumps(list(instance_types())))


def start(tenon: Path, server: Server, folder: Path, log: Path, metrics_port: int) -> subprocess.Popen[bytes]:
    write_inputs(server, folder)
    flags = "--provider=kwok --kubeconfig=kubeconfig --instance-types=types.json --mode=Observe --log-level=debug"
    flags += f" --stabilization-window=0s --health-probe-port=0 --metrics-port={metrics_port}"
    with log.open("wb") as output:
        command = [str(tenon.resolve()), "run", *flags.split()]
        return subprocess.Popen(command, cwd=folder, env={}, stdout=output, stderr=output)


def first_entry(log: Path, words: str) -> Json | None:
    lines = log.read_text().splitlines(keepends=True)
    return next((json.loads(line) for line in lines if words in line and line.endswith("\n")), None)


def scrape(port: int) -> int:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        return len(connection.makefile("rb").read())


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) >> 10


if __name__ == "__main__":
    main()
