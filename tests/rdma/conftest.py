import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("faults", "nodes")

from guests import tidied, two_guests  # noqa: E402


@pytest.fixture(scope="session")
def build():
    """The build folder."""
    folder = Path(os.environ.get("ENCKE_BUILD", Path(__file__).parents[2] / "build")).resolve()
    if "ENCKE_SANITIZE:STRING=\n" not in (folder / "CMakeCache.txt").read_text():
        pytest.skip("a sanitizer is too slow under emulation")
    return folder


@pytest.fixture(scope="session")
def program(build):
    """tests/transport/node.cc"""
    return build / "bin/transport-node"


@pytest.fixture(scope="session")
def booted(build):
    with two_guests(build) as both:
        yield both


@pytest.fixture
def guests(booted):
    """Guests 1 and 2. After the test, its processes are killed and its faults undone."""
    with tidied(booted):
        yield booted
