"""Adds its libraries to a wheel that was built on Debian 12, so that it needs only glibc 2.34.

usage: bundle.py WHEEL FOLDER
"""

import os
import platform
import re
import shutil
import struct
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

TAG = f"manylinux_2_34_{platform.machine()}"
# What the libraries meet before their one use of a later libstdc++ is replaced.
BUILD_TAG = f"manylinux_2_36_{platform.machine()}"
LIBRARIES = Path("/usr/lib") / sysconfig.get_config_var("MULTIARCH")
PROVIDERS = LIBRARIES / "libibverbs"
USERS_OF_VERBS = ("encke/lib/libencke.so", "encke/bin/encke", "encke/libexec/encke/encke-fabric")
# GCC 12 gave this function a new version, which differs only if a thread is cancelled in it. Encke
# cancels no thread, and RHEL 9 has only the old version.
WAIT = "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"
NEW_VERSION, OLD_VERSION = "GLIBCXX_3.4.30", "GLIBCXX_3.4.11"


def run(*words: str | Path) -> str:
    environment = {**os.environ, "LD_LIBRARY_PATH": str(PROVIDERS)}
    done = subprocess.run(words, capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(f"{words[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def unpack(wheel: Path, folder: Path) -> Path:
    run("wheel", "unpack", "--dest", folder, wheel)
    return next(folder.iterdir())


def pack(tree: Path, folder: Path) -> Path:
    folder.mkdir()
    run("wheel", "pack", "--dest-dir", folder, tree)
    return next(folder.iterdir())


def link_rdma_providers(tree: Path) -> None:
    """The host's providers work only with the host's libibverbs, which it may lack. A provider that
    is linked to the program registers with the bundled one as it loads."""
    sonames = [
        run("patchelf", "--print-soname", one).strip() or one.name
        for one in sorted(PROVIDERS.iterdir())
    ]
    for name in USERS_OF_VERBS:
        run(
            "patchelf",
            *(word for soname in sonames for word in ("--add-needed", soname)),
            tree / name,
        )


def use_old_wait(path: Path) -> None:
    with path.open("r+b") as file:
        if file.read(4) != b"\x7fELF":
            return
        elf = ELFFile(file)
        needs = elf.get_section_by_name(".gnu.version_r")
        entries = (
            [one for _, versions in needs.iter_versions() for one in versions] if needs else []
        )
        for entry in (one.entry for one in entries if one.name == NEW_VERSION):
            symbols = elf.get_section_by_name(".dynsym").iter_symbols()
            versions = elf.get_section_by_name(".gnu.version").iter_symbols()
            pairs = zip(symbols, versions, strict=True)
            users = {symbol.name for symbol, version in pairs if version["ndx"] == entry.vna_other}
            if users != {WAIT}:
                sys.exit(f"{path.name} needs {NEW_VERSION} for {users}, which RHEL 9 lacks")
            # The entry has the version's hash, and the place of its name.
            old_hash, new_hash = (
                struct.pack("=I", ELFHashTable.elf_hash(one)) for one in (OLD_VERSION, NEW_VERSION)
            )
            table = needs.data().replace(new_hash, old_hash)
            file.seek(needs["sh_offset"])
            file.write(table)
            file.seek(needs.stringtable["sh_offset"] + entry.vna_name)
            file.write(OLD_VERSION.encode())


def add_licences(tree: Path) -> None:
    """Copies Debian's copyright file for each bundled library, and for the Clang in the reader."""
    names = [re.sub(r"-[0-9a-f]{8}(?=\.)", "", one.name) for one in (tree / "encke.libs").iterdir()]
    owners = run("dpkg-query", "--search", *(f"*/{name}" for name in names))
    packages = {line.partition(":")[0] for line in owners.splitlines()} | {"libclang-19-dev"}
    folder = next(tree.glob("*.dist-info")) / "licenses"
    folder.mkdir(exist_ok=True)
    for package in packages:
        shutil.copyfile(f"/usr/share/doc/{package}/copyright", folder / package)


def bundle(wheel: Path, scratch: Path) -> Path:
    tree = unpack(wheel, scratch / "plain")
    link_rdma_providers(tree)
    run(
        "auditwheel",
        "repair",
        "--plat",
        BUILD_TAG,
        "--only-plat",
        "--zip-compression-level",
        "0",
        "--wheel-dir",
        scratch / "repaired",
        pack(tree, scratch / "linked"),
    )
    tree = unpack(next((scratch / "repaired").iterdir()), scratch / "bundled")
    for path in filter(Path.is_file, tree.rglob("*")):
        use_old_wait(path)
    add_licences(tree)
    facts = next(tree.glob("*.dist-info")) / "WHEEL"
    facts.write_text(facts.read_text().replace(BUILD_TAG, TAG))
    finished = pack(tree, scratch / "finished")
    verdict = " ".join(run("auditwheel", "show", finished).split())
    if f'consistent with the following platform tag: "{TAG}"' not in verdict:
        sys.exit(f"the wheel is not {TAG}; build it on Debian 12:\n{verdict}")
    return finished


if __name__ == "__main__":
    given, destination = map(Path, sys.argv[1:])
    destination.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        print(shutil.copy(bundle(given, Path(temporary)), destination))
