"""Compiles the .proto files for the wheel, with the protoc that pip brings."""

import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any

from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Descriptors(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        made = Path(self._folder.name) / "v1.descriptors"
        folders = [Path(self.root) / "proto", files("grpc_tools") / "_proto"]
        words = [f"--proto_path={folder}" for folder in folders]
        words += ["--include_imports", f"--descriptor_set_out={made}", "encke/v1/broker.proto"]
        if protoc.main(["protoc", *words]) != 0:
            raise RuntimeError("protoc could not compile the .proto files")
        build_data["force_include"][str(made)] = "encke/v1.descriptors"
