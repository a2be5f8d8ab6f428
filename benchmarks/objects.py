"""Kubernetes objects as kubectl prints them, with the fields that an autoscaler reads."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
REGION = "us-east-2"
ZONES = [REGION + letter for letter in "abc"]
CREATED = "2026-01-01T00:00:00Z"
REVISION = "6f9c7d"
SHAPES = Path(__file__).resolve().parent.parent / "crates/ec2/data/ec2-shapes.json"


@dataclass(frozen=True)
class Size:
    millicores: int
    mib: int
    pods: int = 1
    gpus: int = 0

    def quantities(self) -> dict[str, str]:
        gpus = {"nvidia.com/gpu": str(self.gpus)} if self.gpus else {}
        return {"cpu": f"{self.millicores}m", "memory": f"{self.mib}Mi"} | gpus


@dataclass(frozen=True)
class Workload:
    """A Deployment or DaemonSet. `rules` are added to the pod's spec."""

    namespace: str
    name: str
    size: Size
    rules: Json = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    kind: str = "ReplicaSet"

    def template(self) -> Json:
        resources = {"requests": self.size.quantities(), "limits": self.size.quantities()}
        container = {"name": "main", "image": f"example.com/{self.name}:1", "resources": resources}
        metadata = {"labels": {"app": self.name}, "annotations": self.annotations}
        return {"metadata": metadata, "spec": {"containers": [container]} | self.rules}


def allocatable_by_type() -> dict[str, Size]:
    """What the kubelet of an x86 node with at least four vCPUs offers."""
    sizes = {}
    for name, _, vcpus, mib, _, _, _, _, interfaces, addresses, *_ in json.loads(SHAPES.read_text()):
        pods = interfaces * (addresses - 1) + 2
        sizes[name] = Size(vcpus * 1000 - 70 - vcpus * 5 // 2, mib - math.ceil(mib * 0.075) - 355 - 11 * pods, pods)
    return sizes


def node_pool(categories: str) -> Json:
    requirements = [
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
        {"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]},
        {"key": "karpenter.k8s.aws/instance-category", "operator": "In", "values": list(categories)},
        {"key": "karpenter.k8s.aws/instance-generation", "operator": "Gt", "values": ["3"]},
        {"key": ZONE, "operator": "In", "values": ZONES},
    ]
    node_class = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "main"}
    template = {"spec": {"nodeClassRef": node_class, "requirements": requirements, "expireAfter": "Never"}}
    disruption = {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "0s"}
    return item("karpenter.sh/v1", "NodePool", "main", {}, {"template": template, "disruption": disruption})


def node(name: str, instance_type: str, zone: str, room: Size) -> Json:
    labels = {
        HOSTNAME: name,
        ZONE: zone,
        "topology.kubernetes.io/region": REGION,
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": instance_type,
        "karpenter.k8s.aws/ec2nodeclass": "main",
        "karpenter.k8s.aws/instance-category": instance_type[0],
        "karpenter.k8s.aws/instance-generation": instance_type[1],
        "karpenter.sh/capacity-type": "on-demand",
        "karpenter.sh/initialized": "true",
        "karpenter.sh/nodepool": "main",
        "karpenter.sh/registered": "true",
    }
    amounts = room.quantities() | {"pods": str(room.pods)}
    status = {"capacity": amounts, "allocatable": amounts, "conditions": [condition("Ready")]}
    return item("v1", "Node", name, {"labels": labels}, {"providerID": f"aws:///{zone}/{name}"}) | {"status": status}


def pod(workload: Workload, index: int, host: str | None) -> Json:
    """A running replica, or a pending one if there is no `host`."""
    template = workload.template()
    owner = {"apiVersion": "apps/v1", "kind": workload.kind, "name": workload.name, "controller": True}
    if workload.kind == "ReplicaSet":
        owner["name"] = f"{workload.name}-{REVISION}"
        template["metadata"]["labels"]["pod-template-hash"] = REVISION
    owner["uid"] = uid(workload.kind, workload.name)
    metadata = template["metadata"] | {"namespace": workload.namespace, "ownerReferences": [owner]}
    if host:
        template["spec"]["nodeName"] = host
        status = {"phase": "Running", "conditions": [condition("PodScheduled"), condition("Ready")]}
    else:
        refused = condition("PodScheduled") | {"status": "False", "reason": "Unschedulable"}
        status = {"phase": "Pending", "conditions": [refused]}
    return item("v1", "Pod", f"{workload.name}-{index}", metadata, template["spec"]) | {"status": status}


def daemon_set(workload: Workload) -> Json:
    spec = {"selector": selector(workload.name), "template": workload.template()}
    return item("apps/v1", "DaemonSet", workload.name, {"namespace": workload.namespace}, spec)


def disruption_budget(workload: Workload, replicas: int) -> Json:
    allowed = math.ceil(replicas * 0.2)
    spec = {"selector": selector(workload.name), "maxUnavailable": "20%"}
    status = {"expectedPods": replicas, "currentHealthy": replicas, "desiredHealthy": replicas - allowed}
    budget = item("policy/v1", "PodDisruptionBudget", workload.name, {"namespace": workload.namespace}, spec)
    return budget | {"status": status | {"disruptionsAllowed": allowed}}


def selector(app: str) -> Json:
    return {"matchLabels": {"app": app}}


def condition(kind: str) -> Json:
    return {"type": kind, "status": "True", "lastTransitionTime": CREATED}


def item(api_version: str, kind: str, name: str, metadata: Json, spec: Json) -> Json:
    identity = {"name": name, "uid": uid(kind, name), "creationTimestamp": CREATED}
    return {"apiVersion": api_version, "kind": kind, "metadata": identity | metadata, "spec": spec}


def uid(kind: str, name: str) -> str:
    return f"{kind.lower()}-{name}"
