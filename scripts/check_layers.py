#!/usr/bin/env python3
"""Checks that includes go one way between the sub-folders of one library.

Between libraries the build does that, since a target sees only the folders that it links.
"""

import re
import sys
from pathlib import Path

# From the lowest layer up. A file may include only its own layer and those before it. A layer is a
# path prefix, the longest that matches, and "." stands for all other files of the folder.
LAYERS = {
    "broker": "changes requests buffers/ placement/ jobs/ contexts/ scheduler/ store/ access/ "
    "api/ broker.h leader/ cluster/ web/ .",
    "cli": "output/ input/ commands/ .",
    "transport": "block_checksum_cache checksum extent store traffic engine/ rails/ . check/",
    "tuplespace": ". service/ sqlite/ etcd/",
    "worker": "options.h control/ buffers/ executors/ devices/ run/ contexts/ .",
}


def layer_of(path: str, layers: list[str]) -> int:
    matches = [prefix for prefix in layers if path.startswith(prefix)]
    return layers.index(max(matches, key=len, default="."))


def violations(folder: Path, layers: list[str]) -> list[str]:
    return [
        f"{source} includes {folder}/{header}, which is in a higher layer"
        for source in sorted([*folder.rglob("*.h"), *folder.rglob("*.cc")])
        for header in re.findall(f'#include "{folder}/(.*)"', source.read_text())
        if layer_of(header, layers) > layer_of(str(source.relative_to(folder)), layers)
    ]


if __name__ == "__main__":
    found = [line for name in LAYERS for line in violations(Path(name), LAYERS[name].split())]
    sys.exit("\n".join(found) or None)
