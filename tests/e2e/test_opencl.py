"""Unmodified OpenCL programs, through `encke exec`. tests/conformance has other people's."""

import re
import signal
import subprocess

import pytest

from harness import oclgrind_library
from local_pool import until
from opencl_client import PROGRAMS, adding, context_named


@pytest.fixture
def heat(build):
    return build / "examples/heat_opencl"


def natively(pool, *words):
    done = subprocess.run(words, env=pool.environment, capture_output=True, text=True, check=True)
    return done.stdout


def test_the_drivers_calls(shared):
    assert len(shared.call("exec", *PROGRAMS, "every_check").stdout.split()) == 16


def test_a_program_gives_its_native_output_and_is_explained(shared, heat):
    done = shared.call("exec", "--", heat, 64, 100)
    assert done.stdout == natively(shared, heat, "64", "100")
    (name,) = re.fullmatch(r"encke: context (\w+)\n", done.stderr).groups()
    ended = context_named(shared, name)
    assert (ended["state"], ended["launches"]) == ("closed", 100)
    again = shared.call("exec", "--id", "again", heat, 64, 100)
    assert again.stderr == "encke: context again\n"
    assert f"expected to do as it did in {name}" in shared.call("explain", "again").stdout


def test_exec_passes_on_its_words_and_the_programs_end(shared):
    done = shared.call("exec", "sh", "-c", 'echo "$@"; exit 7', "-", "--json", "a b", status=7)
    assert done.stdout == "--json a b\n"
    shared.call("exec", "sh", "-c", "kill -PIPE $$", status=-signal.SIGPIPE)
    assert "cannot run nothing-so-named" in shared.refusal("exec", "nothing-so-named", status=127)
    assert "--replay must be exact or approximate" in shared.refusal(
        "exec", "--replay", "x", "true"
    )
    assert "--timeout must be more than 0" in shared.refusal("exec", "--timeout", "0", "true")


def test_what_a_kernel_prints_comes_back(shared):
    assert shared.call("exec", *PROGRAMS, "prints").stdout == "got 42\n"


def test_a_kernel_that_pocl_may_miscompile_is_optimised_only_in_a_run_that_asks(shared):
    def is_unoptimised(name, *flags):
        done = shared.call(
            "exec", "--id", name, *flags, *PROGRAMS, "has_a_barrier_under_a_condition"
        )
        explained = "-cl-opt-disable" in shared.call("explain", name).stdout
        assert explained == ("may miscompile kernels such as k" in done.stderr)
        return explained

    assert not is_unoptimised("bold", "--always-optimize")
    assert is_unoptimised("careful")


def test_with_no_pool_or_device_the_program_gets_an_error_and_one_line(empty, heat):
    def complaint(*flags):
        _, line, own = empty.refusal("exec", *flags, heat, status=1).splitlines()
        assert own == "OpenCL error -1 while finding a device"
        return line

    assert "encke: no broker answered" in complaint()
    empty.start_broker()
    assert "the pool has no devices" in complaint()
    assert "matches kind=gpu" in complaint("--require", "kind=gpu")
    assert "--require" in complaint("--require", "memory>=lots")


def test_the_device_is_the_best_that_the_selectors_allow(pool):
    pool.start_worker("one", environment={"POCL_DEVICES": "basic"})
    pool.start_worker("three", environment={"POCL_MAX_PTHREAD_COUNT": "3"})

    def described(*flags):
        return pool.call("exec", *flags, *PROGRAMS, "describes").stdout.split()[-2:]

    assert described() == ["GPU", "3"]
    assert described("--prefer", "kind=gpu", "--prefer", "worker=one,fp64") == ["GPU", "1"]
    pool.environment.update(ENCKE_REQUIRE="worker=one", ENCKE_DEVICE_TYPE=" CPU\r")
    assert described() == ["CPU", "1"]


def test_after_a_crash_nothing_succeeds_and_the_cause_is_said_once(shared):
    done = shared.call("exec", *PROGRAMS, "crashes_and_ignores_the_error")
    assert done.stderr.count("encke: k: the kernel crashed") == 1


def test_the_device_offers_only_the_memory_that_its_worker_has(pool):
    pool.start_worker("small", "--buffer-memory", "256MiB")
    done = pool.call("exec", *PROGRAMS, "fills_the_memory")
    assert "raise its --buffer-memory" in done.stderr


def test_each_context_that_fails_calls_back(shared):
    shared.call("exec", *PROGRAMS, "crashes_in_two_contexts")


def test_a_forked_child_gets_an_error(shared):
    assert "a child of fork" in shared.call("exec", *PROGRAMS, "forks").stderr


def test_it_outlives_its_worker_and_moves_for_a_drain_with_a_cached_binary(pool):
    first = pool.start_worker("a")
    with adding(pool, "--id", "sum") as add:
        assert [add(), add()] == [1, 2]
        pool.start_worker("b")
        first.kill()
        assert add() == 3
        pool.start_worker("c")
        pool.call("drain", "b")
        until("the move", lambda: context_named(pool, "sum")["worker"] == "c")
        assert add() == 4
    ended = context_named(pool, "sum")
    assert (ended["state"], ended["moves"], ended["recoveries"]) == ("closed", 1, 1)


def test_it_moves_to_a_much_faster_device_and_starts_there_next_time(pool, heat):
    pool.start_worker("slow", environment={"OCL_ICD_VENDORS": oclgrind_library()}, calibrate=True)
    program = pool.start("exec", "--id", "heat", heat, 128, 20000)
    program.until(
        "it ran", lambda: any(one["launches"] for one in pool.ask("contexts")["contexts"])
    )
    pool.start_worker("fast", calibrate=True)
    assert program.wait() == 0
    assert program.output() == natively(pool, heat, "128", "20000")
    assert "as much work again" in pool.call("explain", "heat").stdout
    pool.call("exec", "--id", "next", heat, 128, 20000)
    ended = context_named(pool, "next")
    assert (ended["worker"], ended["moves"]) == ("fast", 0)


def test_programs_that_share_an_id_both_run(shared, heat):
    with adding(shared, "--id", "twin") as one, adding(shared, "--id", "twin") as other:
        assert [one(), other(), one()] == [1, 1, 2]
        said = shared.call("exec", "--id", "twin", heat, 16, 10).stderr
    assert context_named(shared, said.split()[-1])["launches"] == 10


def test_it_needs_a_token_where_the_pool_does(empty, heat):
    empty.secure().join("a")
    token = empty.write("token", empty.token("client", "ada"))
    del empty.environment["ENCKE_TOKEN"]
    assert "token" in empty.refusal("exec", heat, 16, 10, status=1)
    # Over 256 KiB, its arrays go on the data path.
    done = empty.call("exec", "--token", f"@{token}", "--tcp-only", heat, 512, 10)
    assert done.stdout == natively(empty, heat, "512", "10")


def test_it_runs_through_the_port_on_a_gpu_that_has_only_cuda(pool, heat):
    pool.start_gpu("a", environment={"OCL_ICD_VENDORS": "/nonexistent"})
    pool.call("exec", "--id", "ported", heat, 16, 10)
    assert context_named(pool, "ported")["launches"] == 10
    assert "ported to cuda" in pool.call("explain", "ported").stdout


def test_the_driver_exports_only_its_entry_points(build):
    library = build / "lib/encke/libencke-opencl.so"
    listed = subprocess.check_output(["nm", "-Dj", "--defined-only", library], text=True).split()
    assert listed == [
        "clGetExtensionFunctionAddress",
        "clGetPlatformInfo",
        "clIcdGetPlatformIDsKHR",
    ]


def test_it_loads_beside_another_grpc_and_protobuf(shared, heat, build):
    preload = f"LD_PRELOAD={build}/tests/libother-libraries.so"
    done = shared.call("exec", "env", preload, heat, 16, 10)
    assert done.stdout == natively(shared, heat, "16", "10")


def test_it_loads_beside_the_python_package(shared, build):
    path = f"PYTHONPATH={build}/python"
    shared.call("exec", "env", path, *PROGRAMS, "uses_the_python_package_too")


def test_a_worker_does_not_offer_the_pool_to_itself(pool, build):
    pool.start_worker("first")
    pool.write("vendors/encke.icd", f"{build}/lib/encke/libencke-opencl.so\n")
    (pool.folder / "renamed.so").symlink_to(build / "lib/encke/libencke-opencl.so")
    pool.write("vendors/renamed.icd", f"{pool.folder}/renamed.so\n")
    pool.write("vendors/zz.icd", natively(pool, "cat", "/etc/OpenCL/vendors/pocl.icd"))
    environment = {"OCL_ICD_VENDORS": f"{pool.folder}/vendors"}
    pool.start_worker("second", "--no-sandbox", environment=environment)
    assert [device["id"] for device in pool.devices("second")] == ["second/cpu0"]
