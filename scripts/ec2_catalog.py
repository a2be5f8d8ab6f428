#!/usr/bin/env python3
"""Regenerates crates/ec2/data from the packages pinned in scripts/requirements.txt."""

import argparse
import gzip
import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from ec2_prices import Price, repair

Json = dict[str, Any]
# The types on offer, by zone.
Offered = dict[str, set[str]]

DATA = Path(__file__).resolve().parent.parent / "crates/ec2/data"
ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file would change")
    check = parser.parse_args().check
    for name, text in generate().items():
        if not check:
            (DATA / name).write_text(text)
        elif (DATA / name).read_text() != text:
            sys.exit(f"{DATA / name} is out of date: run scripts/ec2_catalog.py")


def generate() -> dict[str, str]:
    """The text of each data file, by name."""
    moto = Path(str(distribution("moto").locate_file("moto/ec2/resources")))
    pricing = json.loads(distribution("apache-libcloud").locate_file("libcloud/data/pricing.json").read_text())
    types = {name: info for name, info in unzip(moto / "instance_types.json.gz").items() if architecture(info)}
    memory = {name: info["MemoryInfo"]["SizeInMiB"] for name, info in types.items()}
    prices = repair(pricing["compute"]["ec2_linux"], memory)

    regions, sold = [], set[str]()
    for file in sorted((moto / "instance_type_offerings/availability-zone").iterdir()):
        name = file.name.split(".")[0]
        by_id = offered(moto / "instance_type_offerings/availability-zone-id" / file.name)
        ids = sorted(by_id)
        known = sorted(set[str]().union(*by_id.values()) & types.keys())
        rows = [offer(kind, prices.get((kind, name)), [kind in by_id[zone] for zone in ids]) for kind in known]
        zones = compact(zone_names(offered(file), by_id))
        regions.append(f'"{name}":{{"zones":{zones},"offers":{lines(rows)}}}')
        sold.update(known)

    date = datetime.fromtimestamp(pricing["updated"], UTC).date()
    return {
        "ec2-shapes.json": lines(shape(types[name]) for name in sorted(sold)) + "\n",
        "ec2-regions.json": f'{{"date":"{date}","regions":{{\n' + ",\n".join(regions) + "\n}}\n",
    }


def shape(info: Json) -> list[object]:
    """The fields of `Shape` in crates/ec2/src/listing/shape.rs, in its order."""
    network, ebs, disks = info["NetworkInfo"], info["EbsInfo"], info.get("InstanceStorageInfo", {})
    cards = network["NetworkCards"]
    gpus = info.get("GpuInfo", {}).get("Gpus", [])
    neurons = info.get("NeuronInfo", {}).get("NeuronDevices", [])
    accelerators = info.get("InferenceAcceleratorInfo", {}).get("Accelerators", [])
    always_optimized = ebs["EbsOptimizedSupport"] == "default"
    return [
        info["InstanceType"],
        architecture(info),
        info["VCpuInfo"]["DefaultVCpus"],
        info["MemoryInfo"]["SizeInMiB"],
        info["ProcessorInfo"]["Manufacturer"],
        round(info["ProcessorInfo"].get("SustainedClockSpeedInGhz", 0) * 1000),
        info.get("Hypervisor", ""),
        "spot" in info["SupportedUsageClasses"],
        cards[network["DefaultNetworkCardIndex"]]["MaximumNetworkInterfaces"],
        network["Ipv4AddressesPerInterface"],
        network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0),
        round(sum(card["BaselineBandwidthInGbps"] for card in cards) * 1000),
        network["EncryptionInTransitSupported"],
        ebs["EbsOptimizedInfo"]["MaximumBandwidthInMbps"] if always_optimized else None,
        disks["TotalSizeInGB"] if disks.get("NvmeSupport", "unsupported") != "unsupported" else None,
        next(([g["Name"], g["Manufacturer"], g["Count"], g["MemoryInfo"]["SizeInMiB"]] for g in gpus), None),
        next(([n["Name"], n["Count"], n["CoreInfo"]["Count"]] for n in neurons), None),
        disks.get("TotalSizeInGB"),
        [card["MaximumNetworkInterfaces"] for card in cards],
        network["EnaSupport"] != "unsupported",
        info.get("NitroEnclavesSupport") == "supported",
        "nested-virtualization" in info["ProcessorInfo"].get("SupportedFeatures", []),
        info["PlacementGroupInfo"]["SupportedStrategies"],
        ebs.get("MaximumEbsAttachments"),
        ebs.get("AttachmentLimitType") == "dedicated",
        "on-demand" not in info["SupportedUsageClasses"],
        next(([a["Name"], a["Manufacturer"], a["Count"]] for a in accelerators if not neurons), None),
    ]


def architecture(info: Json) -> str | None:
    """None for Macs, which run no kubelet."""
    supported = info["ProcessorInfo"]["SupportedArchitectures"]
    return next((ARCHITECTURES[name] for name in supported if name in ARCHITECTURES), None)


def offer(kind: str, price: Price | None, in_zone: list[bool]) -> list[object]:
    """The fields of `Offer` in crates/ec2/src/listing/data.rs."""
    zones = sum(here << bit for bit, here in enumerate(in_zone))
    return [kind, price.dollars, zones, int(price.repaired)] if price else [kind, None, zones, 0]


def zone_names(by_name: Offered, by_id: Offered) -> list[tuple[str, str]]:
    """(id, name) pairs in order of id. moto lists each zone under both, so equal offerings pair them."""
    free = dict(sorted(by_name.items()))
    pairs = []
    for zone_id, kinds in sorted(by_id.items()):
        name = next(name for name, same in free.items() if same == kinds)
        del free[name]
        pairs.append((zone_id, name))
    return pairs


def offered(file: Path) -> Offered:
    zones = defaultdict(set)
    rows: Iterable[Mapping[str, str]] = unzip(file)
    for row in rows:
        zones[row["Location"]].add(row["InstanceType"])
    return zones


def unzip(file: Path) -> Any:
    return json.loads(gzip.decompress(file.read_bytes()))


def lines(rows: Iterable[object]) -> str:
    """A JSON array with a row on each line, so that a diff shows what changed."""
    return "[\n" + ",\n".join(map(compact, rows)) + "\n]"


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


if __name__ == "__main__":
    main()
