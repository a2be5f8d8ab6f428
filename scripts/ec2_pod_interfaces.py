#!/usr/bin/env python3
"""Regenerates crates/ec2/data/ec2-pod-interfaces.json, which no EC2 API gives, from AWS's table of VPC limits."""

import argparse
import json
import re
from collections import defaultdict
from pathlib import Path

OUTPUT = Path(__file__).resolve().parent.parent / "crates/ec2/data/ec2-pod-interfaces.json"
TRUNKING = re.compile(r'"([\w-]+)\.([\w-]+)": \{[^{}]*IsTrunkingCompatible:\s*true,\s*BranchInterface:\s*(\d+)')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="zz_generated.vpclimits.go of aws/karpenter-provider-aws")
    families: dict[str, dict[str, int]] = defaultdict(dict)
    for family, size, count in TRUNKING.findall(parser.parse_args().table.read_text()):
        families[family][size] = int(count)
    if not families:
        parser.error("the file lists no type with branch interfaces")
    rows = (f'"{name}":{json.dumps(sizes, separators=(",", ":"))}' for name, sizes in sorted(families.items()))
    OUTPUT.write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    main()
