"""What a kernel cannot do. Each is tried on a worker with no sandbox too, where it works."""

import errno
import os
import platform
import socket
import struct
from pathlib import Path

import numpy as np
import pytest

from harness import KERNELS, LARGE, executors, has_sandbox
from wire import Caller

SECRET = "words_of_a_private_file"
TEXT = -1
# x86-64's numbers.
OPEN, GETPID, SOCKET, CONNECT, KILL, TRUNCATE, CHMOD = 2, 39, 41, 42, 62, 76, 90


@pytest.fixture(scope="module")
def lab(open_pool):
    """The worker `walled`, whose caches start cold, and `open`, which has no sandbox."""
    with open_pool() as pool:
        if not has_sandbox(pool.program):
            pytest.skip("`encke doctor` says that this kernel cannot enforce the sandbox")
        pool.secure()
        environment = {"POCL_CACHE_DIR": "", "CLOUD_PASSWORD": SECRET}
        pool.walled = pool.join("walled", environment=environment)
        pool.open = pool.join("open", "--no-sandbox")
        pool.private = pool.folder / pool.write("private/secret.h", SECRET + "\n")
        pool.ann, pool.bob = pool.token("client", "ann"), pool.token("client", "bob")
        yield pool


def system_call(pool, worker, *call, text=b""):
    if platform.machine() != "x86_64":
        pytest.skip("the kernel that makes system calls is for x86-64")
    (result,) = pool.compute(
        KERNELS / "system_call.cl",
        f"--global 1 --local 1 --require worker={worker}",
        "call",
        call=np.array([*call, 0, 0, 0][:4], np.int64),
        text=np.frombuffer(os.fsencode(text) + b"\0", np.int8),
    )
    return int(result[0])


def assert_walled(pool, *call, text=b""):
    assert system_call(pool, "open", *call, text=text) >= 0
    assert -system_call(pool, "walled", *call, text=text) in (errno.EACCES, errno.EPERM)


def test_doctor_says_what_is_enforced(lab):
    checks = {check["check"]: check["state"] for check in lab.ask("doctor")["checks"]}
    assert {checks[name] for name in ("files", "network", "processes", "opencl", "broker")} == {
        "ok"
    }


def test_a_kernel_reaches_no_file_but_its_own(lab):
    pid = lab.walled.process.pid
    for path in (
        lab.private,
        lab.folder / "broker/authority.pem",
        lab.folder / "worker-walled/identity",
        f"/proc/{pid}/environ",
    ):
        assert_walled(lab, OPEN, TEXT, os.O_RDONLY, text=path)
    assert_walled(lab, OPEN, TEXT, os.O_CREAT | os.O_WRONLY, 0o600, text=lab.folder / "planted")
    assert_walled(lab, CHMOD, TEXT, 0o644, text=lab.private)
    assert_walled(lab, TRUNCATE, TEXT, len(SECRET) + 1, text=lab.private)


def test_a_kernel_has_no_network_and_touches_no_process(lab):
    for family, kind in (
        (socket.AF_INET, socket.SOCK_STREAM),
        (socket.AF_INET, socket.SOCK_DGRAM),
        (socket.AF_UNIX, socket.SOCK_DGRAM),
    ):
        assert_walled(lab, SOCKET, family, kind)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(lab.folder / "own.sock"))
        listener.listen()
        name = struct.pack("H", socket.AF_UNIX) + os.fsencode(lab.folder / "own.sock")
        for worker, result in (("open", 0), ("walled", -errno.ENOENT)):
            made = system_call(lab, worker, SOCKET, socket.AF_UNIX, socket.SOCK_STREAM)
            assert system_call(lab, worker, CONNECT, made, TEXT, len(name), text=name) == result
    assert_walled(lab, KILL, lab.walled.process.pid, 0)


def test_an_executor_has_no_credentials_or_privileges(lab):
    pid = system_call(lab, "walled", GETPID)
    environment = Path(f"/proc/{pid}/environ").read_text()
    assert "encke1." not in environment and SECRET not in environment
    status = Path(f"/proc/{pid}/status").read_text()
    assert "CapEff:\t0000000000000000" in status and "NoNewPrivs:\t1" in status


def test_users_share_no_executor_folder_or_memory(lab):
    fill = "kernel void k(global int* x, int v) { if (v) x[get_global_id(0)] = v; }"
    launch = f"--global {LARGE} --require worker=walled"
    source = lab.write("fill.cl", fill)
    with lab.holding(lab.ann):
        anns = system_call(lab, "walled", GETPID)
        assert system_call(lab, "walled", OPEN, TEXT, os.O_CREAT, 0o600, text="anns-file") >= 0
        (filled,) = lab.compute(source, launch, "x", x=f"zeros:{LARGE}", v=7)
        assert filled.all()
    (path,) = (lab.folder / "worker-walled").rglob("anns-file")
    with lab.holding(lab.bob):
        (fresh,) = lab.compute(source, launch, "x", x=f"zeros:{LARGE}", v=0)
        assert not fresh.any()
        bobs = system_call(lab, "walled", GETPID)
        for name in (path, f"/proc/{anns}/mem"):
            assert system_call(lab, "walled", OPEN, TEXT, os.O_RDONLY, text=name) == -errno.EACCES
    assert anns != bobs and {anns, bobs} <= set(executors(lab.walled))


def submit_text(pool, worker, files):
    source = {"api": "API_OPENCL", "files": files}
    arguments = [{"name": "0", "array": {"data": bytes(4), "dtype": "<i4"}}]
    with Caller(pool.address, pool.admin, pool.ann) as ann:
        return ann.call(
            "Submit",
            source=source,
            launch={"global": [1], "local": [1]},
            arguments=arguments,
            require=[f"worker={worker}"],
        )


KERNEL = "\nkernel void k(global int* x) { x[0] = 1; }"


def test_an_include_outside_the_job_is_refused_even_with_no_sandbox(lab):
    for spelling in (str(lab.private), "../" * 20 + str(lab.private)[1:]):
        for text in (f'#include "{spelling}"', f'#define H "{spelling}"\n#include H'):
            file = {
                "name": "k.cl",
                "text": (text + KERNEL).encode(),
                "includes": [{"spelling": spelling}],
            }
            job = submit_text(lab, "open", [file])
            assert job.state == job.FAILED
            assert "not a file of this job" in job.failure.log and SECRET not in str(job)


def test_an_include_that_only_the_device_sees_meets_the_sandbox(lab):
    text = f'#if __has_builtin(__builtin_ia32_pause)\n#define H "{lab.private}"\n#include H\n#endif'
    files = [{"name": "k.cl", "text": (text + KERNEL).encode()}]
    assert SECRET in submit_text(lab, "open", files).failure.log
    job = submit_text(lab, "walled", files)
    assert job.state == job.FAILED and SECRET not in str(job)


def test_a_headers_name_is_only_a_label(lab):
    escape = "../" * 20 + str(lab.folder)[1:] + "/escaped.h"
    main = {
        "name": "k.cl",
        "text": f'#include "{escape}"{KERNEL}'.encode(),
        "includes": [{"spelling": escape, "file": 1}],
    }
    job = submit_text(lab, "open", [main, {"name": escape, "text": b"#define A 1"}])
    assert job.state == job.SUCCEEDED
    assert not list(lab.folder.rglob("escaped.h"))


def test_build_options_are_checked(lab):
    assert "'-I' is not allowed" in lab.refusal(*lab.count(), f"--build-option=-I {lab.folder}")


def test_a_worker_will_not_open_its_state_or_token_to_kernels(lab):
    words = ["worker", "--state", "w", "--sandbox-read", lab.folder]
    assert f"could read {lab.folder}/w;" in lab.refusal(*words)
    token = lab.write("sdk/token", lab.token("worker"))
    words = ["worker", "--state", "w", "--sandbox-read", "sdk", "--token", f"@{token}"]
    assert "could read sdk/token;" in lab.refusal(*words)
