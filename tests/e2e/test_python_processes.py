"""The Python package beside other processes and libraries: private pools, forks and pickles."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import encke
from harness import KERNELS, family, stat_fields
from local_pool import TIMEOUT_SECONDS, until
from python_client import connect

PRELUDE = f"""
import multiprocessing, os, sys
import numpy as np
import encke
COUNT = {str(KERNELS / "count.cl")!r}
"""


def words(pool, script):
    return [sys.executable, "-Werror", pool.write("script.py", PRELUDE + script)]


def run(pool, build, script, **variables):
    environment = {**pool.environment, "PYTHONPATH": str(build / "python"), **variables}
    done = subprocess.run(
        words(pool, script),
        env=environment,
        cwd=pool.folder,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_a_private_pool_ends_with_its_program_even_after_kill_9(empty, build):
    script = """
pool = encke.start(flags=["--no-calibration"])
print(pool.kernel(path=COUNT)(1, [1], global_size=1)["values"], pool.address, flush=True)
import signal; signal.pause()
"""
    # It must follow neither the settings for another pool, nor a folder too long for a socket.
    deep = empty.folder / ("x" * 100)
    deep.mkdir()
    more = {"PYTHONPATH": str(build / "python"), "ENCKE_LISTEN": "nonsense", "TMPDIR": str(deep)}
    program = empty.spawn("program", words(empty, script), more)
    value, address = program.until("its result", program.output).split()
    assert value == "[2]"
    assert empty.ask("devices", "--broker", address)["devices"]
    members = family(program.process.pid)
    program.process.kill()
    until("its processes to end", lambda: not any(map(stat_fields, members)))
    assert not Path(address.removeprefix("unix:")).parent.exists()


def test_a_private_pool_says_why_it_did_not_start(empty, build):
    script = """
for flags, error in [(["--nonsense"], encke.NoBroker), ([], encke.NoDevice)]:
    try:
        encke.start(flags=flags)
    except error as raised:
        print(raised)
"""
    said = run(empty, build, script, OCL_ICD_VENDORS="/nonexistent")
    assert "--nonsense" in said and "install an OpenCL runtime" in said


def test_a_forked_child_raises_at_once_and_a_spawned_one_works(shared, build):
    script = """
def add(kernel):
    return kernel(1, [1])

def inherited(_):
    said = []
    uses = (lambda: count(1, [1]), lambda: count(1, array), array.read, job.result)
    for use in (*uses, encke.connect):
        try:
            use()
        except encke.RequestError as error:
            said.append("spawn" in str(error))
    return said, list(finished["values"])

if __name__ == "__main__":
    import warnings; warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    with encke.connect() as pool:
        count = pool.kernel(path=COUNT).launch(global_size=1)
        array = pool.zeros(1, np.int32)
        count(1, array)
        finished, job = count(5, [1]), count.submit(1, [1], require="rack=8")
        with multiprocessing.get_context("fork").Pool(1) as children:
            print(children.map(inherited, [0])[0][0])
            try:
                children.map(add, [count])
            except encke.RequestError as error:
                print("forked" in str(error))
        if (child := os.fork()) == 0:
            sys.exit(0)
        print(os.waitpid(child, 0)[1])
        job.cancel()
        with multiprocessing.get_context("spawn").Pool(2) as children:
            print([(int(one["values"][0]), one.device) for one in children.map(add, [count] * 2)])
        print(count(1, array)["values"])
"""
    quiet = "import logging; logging.getLogger('encke').setLevel('ERROR')\n"
    assert run(shared, build, quiet + script).splitlines() == [
        str([True] * 5),
        "True",
        "0",
        str([(2, "solo/cpu0")] * 2),
        "[2]",
    ]


def test_a_pickle_has_no_token(empty):
    empty.secure().join("one")
    token = empty.token("client", "ann")
    with connect(empty, token=token) as client:
        count = client.kernel(path=KERNELS / "count.cl").launch(global_size=1)
        saved = pickle.dumps(count)
        assert token.split(".")[2].encode() not in saved
        assert pickle.loads(saved)(1, [1])["values"] == [2]
        error = pickle.loads(
            pickle.dumps(count.submit(1, [1], require="a=b", device_timeout=0).exception())
        )
        assert isinstance(error, encke.NoDevice) and error.job_id


def test_it_exports_only_its_entry_point_and_loads_beside_grpcio(shared, build):
    module = build / "python/encke/_core.abi3.so"
    exported = subprocess.check_output(["nm", "-D", "--defined-only", module], text=True)
    assert [line.split()[-1] for line in exported.splitlines()] == ["PyInit__core"]
    script = """
import grpc, google.protobuf.descriptor_pb2
with encke.connect() as pool, grpc.insecure_channel(pool.address) as channel:
    describe = channel.unary_unary("/encke.v1.Broker/Describe")
    count = pool.kernel(path=COUNT).launch(global_size=1)
    print(encke.__version__.encode() in describe(b""), count(1, [1])["values"])
"""
    assert run(shared, build, script) == "True [2]\n"


def test_a_socket_path_that_is_too_long_is_named():
    with pytest.raises(encke.RequestError, match="Linux allows 107"):
        encke.connect("unix:" + os.sep + "x" * 120)
