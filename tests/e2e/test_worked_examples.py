"""The worked examples of docs/python.md."""

import re
import subprocess
import sys
import zlib

import numpy as np

from harness import ROOT
from local_pool import TIMEOUT_SECONDS


def run_example(pool, name, *words):
    folder = pool.program.parent
    more = {"PYTHONPATH": folder.parent / "python", "PATH": f"{folder}:{pool.environment['PATH']}"}
    return subprocess.check_output(
        [sys.executable, ROOT / "examples/python" / name, *words],
        env={**pool.environment, **more},
        text=True,
        timeout=TIMEOUT_SECONDS,
    )


def test_the_pipeline_writes_a_picture_without_seams(shared, tmp_path):
    said = run_example(shared, "image_pipeline.py", tmp_path / "out.png", "--width", "256")
    assert "solo/cpu0 ran 32 jobs" in said
    rows = zlib.decompress((tmp_path / "out.png").read_bytes().partition(b"IDAT")[2])
    pixels = np.frombuffer(rows, np.uint8).reshape(144, -1)[:, 1:].reshape(144, 256, 4).astype(int)
    assert pixels[..., :3].std() > 20
    # At its left edge the picture is smooth, so a band's wrong halo would show as a step.
    assert np.abs(np.diff(pixels[1:, :8], axis=0)).max() <= 3


def test_the_sweep_outlives_a_worker(empty):
    said = run_example(empty, "sweep.py", "--points", "60", "--steps", "1000")
    assert re.search(r"was killed, after 15 points\nthird has joined\nAll 60 points", said)
    # Where the cascade of period doublings ends: 3.5699.
    assert re.search(r"Chaos begins at 3\.5[78]\.", said)


def test_conjugate_gradients_converge_on_a_private_pool(empty):
    said = run_example(empty, "conjugate_gradients.py", "--size", "64")
    assert float(re.search(r"The residual is (\S+) of", said)[1]) < 2e-8
