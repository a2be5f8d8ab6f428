#!/usr/bin/env python3
"""Prints a generated cluster as `kubectl get -o json` would. The same seed gives the same cluster."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from random import Random

import objects
from objects import HOSTNAME, ZONE, ZONES, Json, Size, Workload

AGENTS = {"network": Size(125, 128), "proxy": Size(100, 64), "logs": Size(50, 192), "metrics": Size(25, 48)}
DAEMONS = [
    Workload("kube-system", name, size, {"tolerations": [{"operator": "Exists"}]}, kind="DaemonSet")
    for name, size in AGENTS.items()
]
FLEET = [f"{family}.{size}xlarge" for family in ("c6a", "m6a", "m6i", "r6a") for size in (4, 4, 8, 8, 12, 16)]
REPLICAS_PER_NODE = 52
SMALL_FLEET = ["m6a.2xlarge"]
QUEUES = [Workload("queues", f"worker-{index}", Size(size, 3 * size)) for index, size in enumerate([500, 1000] * 3)]

Sizer = Callable[[Random], Size]


def scale_in(rng: Random, scale: float) -> Iterator[Json]:
    """230 nodes with 13,000 pods in a few dozen sizes, spread thin."""
    return running_cluster(rng, round(230 * scale), round_size)


def right_sized(rng: Random, scale: float) -> Iterator[Json]:
    """Like scale-in, but nearly every workload has its own size, as under a vertical autoscaler."""
    return running_cluster(rng, round(230 * scale), measured_size)


def small(rng: Random, scale: float) -> Iterator[Json]:
    """12 small nodes with steady services, beside six queue workers that are at one replica."""
    yield from running_cluster(rng, round(12 * scale), round_size, SMALL_FLEET, 13)
    yield from (objects.pod(queue, 0, None) for queue in QUEUES)


def burst(rng: Random, scale: float) -> Iterator[Json]:
    """4,000 pending pods and no node."""
    yield objects.node_pool("cmr")
    for workload, replicas in services(rng, round(4000 * scale), round_size):
        yield from (objects.pod(workload, index, None) for index in range(replicas))


def gpu(rng: Random, scale: float) -> Iterator[Json]:
    """8,000 large pending pods, most with GPUs, so that few share a node."""
    yield objects.node_pool("cmrgp")
    for job in range(round(200 * scale)):
        gpus = rng.choices([0, 1, 2, 4, 8], weights=[20, 60, 8, 7, 5])[0]
        cores = rng.choice([3, 4, 6, 8, 11]) * (gpus or 3)
        workload = Workload("training", f"job-{job}", Size(cores * 1000, cores * rng.randint(2, 7) * 1024, gpus=gpus))
        yield from (objects.pod(workload, index, None) for index in range(40))


SCENARIOS = {"scale-in": scale_in, "right-sized": right_sized, "small": small, "burst": burst, "gpu": gpu}


@dataclass
class Host:
    name: str
    millicores: int
    mib: int
    pods: int

    def take(self, size: Size) -> bool:
        if size.millicores > self.millicores or size.mib > self.mib or not self.pods:
            return False
        self.millicores -= size.millicores
        self.mib -= size.mib
        self.pods -= 1
        return True


def running_cluster(
    rng: Random, nodes: int, sizer: Sizer, fleet: list[str] = FLEET, density: int = REPLICAS_PER_NODE
) -> Iterator[Json]:
    yield objects.node_pool("cmr")
    allocatable = objects.allocatable_by_type()
    # A host is listed once for every 16 cores, so that a random pick fills large and small alike.
    tickets: list[list[Host]] = [[] for _ in ZONES]
    for index in range(max(nodes, len(ZONES))):
        instance_type, zone = rng.choice(fleet), index % len(ZONES)
        room = allocatable[instance_type]
        host = Host(f"node-{index}", room.millicores, room.mib, room.pods)
        tickets[zone] += [host] * max(1, round(room.millicores / 16_000))
        yield objects.node(host.name, instance_type, ZONES[zone], room)
        yield from (objects.pod(daemon, index, host.name) for daemon in DAEMONS if host.take(daemon.size))
        pinned = Workload("batch", f"backfill-{index}", Size(1000, 2048), {}, {"karpenter.sh/do-not-disrupt": "true"})
        if index % 50 == 7 and host.take(pinned.size):
            yield objects.pod(pinned, 0, host.name)
    for workload, replicas in services(rng, nodes * density, sizer):
        hosts = scatter(rng, workload, replicas, tickets)
        yield from (objects.pod(workload, index, name) for index, name in enumerate(hosts))
        if len(hosts) > 1 and rng.random() < 0.5:
            yield objects.disruption_budget(workload, len(hosts))


def scatter(rng: Random, workload: Workload, replicas: int, tickets: list[list[Host]]) -> list[str]:
    """Random hosts with room, taking the zones in turn. Stops early when a zone looks full."""
    names: list[str] = []
    first, alone = rng.randrange(len(ZONES)), "affinity" in workload.rules
    for replica in range(replicas):
        picks = (rng.choice(tickets[(first + replica) % len(ZONES)]) for _ in range(30))
        host = next((host for host in picks if not (alone and host.name in names) and host.take(workload.size)), None)
        if host is None:
            break
        names.append(host.name)
    return names


def services(rng: Random, pods: int, sizer: Sizer) -> Iterator[tuple[Workload, int]]:
    """Workloads and their replicas, `pods` in all. A third spread over zones; an eighth want a node each."""
    for index in count():
        if not pods:
            return
        name, style = f"service-{index}", rng.random()
        replicas = min(pods, 120, 1 + int(rng.expovariate(1 / 14)))
        rules: Json = {}
        if style < 1 / 3:
            spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
            rules = {"topologySpreadConstraints": [spread | {"labelSelector": objects.selector(name)}]}
        elif style > 7 / 8:
            term = {"topologyKey": HOSTNAME, "labelSelector": objects.selector(name)}
            rules = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
            replicas = min(replicas, 6)
        yield Workload(f"team-{index % 20}", name, sizer(rng), rules), replicas
        pods -= replicas


def round_size(rng: Random) -> Size:
    millicores = rng.choices([50, 100, 200, 300, 500, 1000, 2000], weights=[12, 25, 22, 15, 15, 9, 2])[0]
    return Size(millicores, 64 * round(millicores * rng.choice([1, 2, 3, 4, 8]) / 64))


def measured_size(rng: Random) -> Size:
    millicores = min(6000, 10 + int(rng.lognormvariate(5.3, 1)))
    return Size(millicores, 32 + int(millicores * rng.uniform(0.8, 6)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the nodes and pods")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    sys.stdout.write('{"apiVersion":"v1","items":[')
    sys.stdout.write(",".join(json.dumps(objects.daemon_set(daemon)) for daemon in DAEMONS))
    for item in SCENARIOS[args.scenario](Random(args.seed), args.scale):
        sys.stdout.write(",\n" + json.dumps(item, separators=(",", ":")))
    sys.stdout.write('],"kind":"List"}\n')


if __name__ == "__main__":
    main()
