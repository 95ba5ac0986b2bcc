"""Encke as users get it: from its packages and `cmake --install`, away from the checkout."""

import base64
import json
import os
import re
import shutil
import struct
import subprocess
import textwrap

import pytest

from harness import ROOT, Cluster

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(Outside CXX)
find_package(Encke 0.1 REQUIRED)
add_executable(saxpy saxpy_client.cc)
target_link_libraries(saxpy PRIVATE Encke::client)
"""


def run(*words, **settings):
    done = subprocess.run(words, capture_output=True, text=True, timeout=600, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def packages(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "--config", build / "CPackConfig.cmake", "-B", folder)
    return {path.name.partition("_")[0]: path for path in folder.glob("*.deb")}


@pytest.fixture(scope="module")
def usr(packages, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    for package in packages.values():
        run("dpkg-deb", "--extract", package, root)
    return root / "usr"


def test_the_packages_name_what_they_need(unsanitized, packages, usr):
    needs = {name: run("dpkg-deb", "--field", path, "Depends") for name, path in packages.items()}
    for library in (
        "libgrpc29",
        "libclang-cpp19",
        "ocl-icd-libopencl1",
        "libibverbs1",
        "liblua5.4-0",
    ):
        assert library in needs["encke"]
    assert "-dev" not in needs["encke"]
    assert "libprotobuf-dev" in needs["libencke-dev"]
    exported = "".join(path.read_text() for path in usr.glob("lib/cmake/Encke/*"))
    # A checkout at /encke is also how include/encke ends.
    assert not re.search(f"(?<![a-z]){re.escape(str(ROOT))}", exported)
    protos = usr / "share/encke/proto"
    run("protoc", f"-I{protos}", f"-o{os.devnull}", "encke/v1/broker.proto")


def test_cmake_installs_the_same_files(unsanitized, build, usr, tmp_path):
    run("cmake", "--install", build, "--prefix", tmp_path)
    listed = [{path.relative_to(top) for path in top.rglob("*")} for top in (tmp_path, usr)]
    assert listed[0] == listed[1]


def test_an_outside_project_runs_a_kernel_on_the_installed_programs(unsanitized, usr, empty):
    with Cluster(usr / "bin/encke", empty.environment) as pool:
        examples = usr / "share/doc/encke/examples"
        shutil.copy(examples / "saxpy_client.cc", pool.folder)
        pool.write("CMakeLists.txt", PROJECT)
        pool.start_broker("--web", "127.0.0.1:0")
        pool.start_worker("packaged")
        run("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={usr}", cwd=pool.folder)
        run("cmake", "--build", "build", cwd=pool.folder)
        run(pool.folder / "build/saxpy", examples / "saxpy.cl", env=pool.environment)
        assert [job["state"] for job in pool.jobs().values()] == ["succeeded"]
        assert "Encke pool" in pool.call("exec", "clinfo", "--list").stdout
        nvcc = pool.call("cc", "--print-toolkit").stdout.strip() + "/bin/nvcc"
        run(nvcc, examples / "cuda_program/heat.cu", "-o", pool.folder / "heat")
        assert "as on the host" in pool.call("exec", pool.folder / "heat").stdout
        assert "verbs" in pool.call("fabric", "run", "suite", "--list").stdout


def test_the_man_page_has_every_command(unsanitized, usr):
    page = run("man", "--warnings", "-l", usr / "share/man/man1/encke.1.gz")
    assert "warning" not in page
    for text in ("encke buffer put", "--device-timeout DURATION", "ENCKE_TOKEN"):
        assert text in page.replace("\u2010", "-")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("encke t", "tune trace top token tuples"),
        ("encke --json buffer c", "copy"),
        ("encke run saxpy.cl --dev", "--device-timeout"),
        ("encke token create --role w", "worker"),
        ("encke jobs --state c", "cancelled"),
        ("encke run --out y", ""),
    ],
)
def test_completion(unsanitized, usr, typed, offered):
    script = f"""source {usr}/share/bash-completion/completions/encke
        COMP_WORDS=({typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _encke
        echo "${{COMPREPLY[*]}}" """
    assert run("bash", "-c", script).strip() == offered


def test_the_manuals_submission_with_grpcurl(everything, build, shared):
    folder = build / "grpcurl"
    if not (folder / "bin/grpcurl").exists():
        if not shutil.which("micromamba"):
            pytest.skip("grpcurl comes from conda-forge, and micromamba is not installed")
        run("micromamba", "create", "-y", "-q", "-p", folder, "-c", "conda-forge", "grpcurl")
    manual = (ROOT / "docs/client.md").read_text()
    script = textwrap.dedent(re.search(r"^ +grpcurl .*?^ +END$", manual, re.M | re.S)[0])
    socket = shared.environment["ENCKE_BROKER"].removeprefix("unix:")
    script = script.replace("$XDG_RUNTIME_DIR/encke/broker.sock", socket)
    job = json.loads(run("sh", "-c", f"PATH={folder}/bin:$PATH; {script}", cwd=ROOT))
    (output,) = job["outputs"]
    assert struct.unpack("3f", base64.b64decode(output["array"]["data"])) == (2, 4, 6)

    # Past 64 KiB, the library would move the new buffer by the data path.
    command, body = script.removesuffix("END").split("\n", 1)
    body = json.loads(body)
    (x,) = (each["array"] for each in body["arguments"] if "array" in each)
    x["data"] = base64.b64encode(struct.pack("f", 3) * 100_000).decode()
    x["shape"] = body["launch"]["global"] = [100_000]
    (shared.folder / "large.sh").write_text(f"{command}\n{json.dumps(body)}\nEND\n")
    answer = run("sh", "-c", f"PATH={folder}/bin:$PATH; . {shared.folder}/large.sh", cwd=ROOT)
    (output,) = json.loads(answer)["outputs"]
    assert base64.b64decode(output["array"]["data"]) == struct.pack("f", 6) * 100_000
