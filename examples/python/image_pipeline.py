#!/usr/bin/env python3
"""Draws a lit relief of a Julia set with four kernels, and writes it as a PNG.

    python3 examples/python/image_pipeline.py picture.png

The picture is cut into bands, and each band is a chain of four jobs. All are submitted at once. The
pool spreads the bands over its devices, keeps each band's data where it was made, and sends back
only the finished pixels.
"""

import argparse
import struct
import time
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import encke

SOURCE = Path(__file__).with_suffix(".cl")
BANDS = 8
# The blur and the slope each read one row beyond their own.
HALO = 2


def write_png(path: Path, pixels: NDArray[np.uint8]) -> None:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    height, width, _ = pixels.shape
    rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0))
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("picture", type=Path)
    parser.add_argument("--width", type=int, default=1920)
    options = parser.parse_args()
    width, rows = options.width, options.width * 9 // 16 // BANDS
    shape = (rows + 2 * HALO, width)

    with encke.connect() as pool:
        escape, blur, light, paint = (
            pool.kernel(path=SOURCE, name=name).launch(global_size=shape[::-1])
            for name in ("escape", "blur", "light", "paint")
        )
        start = time.perf_counter()
        chains = []
        for band in range(BANDS):
            top = band * rows - HALO
            depth = escape.submit(top=top, height=rows * BANDS, depth=encke.zeros(shape))
            smooth = blur.submit(depth["depth"], encke.zeros(shape))
            lit = light.submit(smooth["smooth"], encke.zeros(shape))
            pixels = encke.zeros((*shape, 4), np.uint8)
            chains.append([depth, smooth, lit, paint.submit(smooth["smooth"], lit["lit"], pixels)])
        bands = [chain[-1].result()["pixels"][HALO:-HALO] for chain in chains]
        seconds = time.perf_counter() - start

        write_png(options.picture, np.concatenate(bands))
        devices = Counter(job.result().device for chain in chains for job in chain)
        print(f"Wrote {options.picture} in {seconds:.2f} s.")
        for device, count in sorted(devices.items()):
            print(f"  {device} ran {count} jobs")
        print(chains[-1][-1].explain())


if __name__ == "__main__":
    main()
