"""Gives the broker a kernel's source, and the headers that it asks for."""

import re
from collections.abc import Sequence
from pathlib import Path

from encke.broker_client import BrokerClient
from encke.errors import RequestError
from encke.wire import Message, v1

_MAX_SOURCE_BYTES = 16 << 20
_MAX_SOURCE_FILES = 1024
_BY_SUFFIX = {".cl": "opencl", ".cu": "cuda"}


def _language_of(text: str) -> str:
    code = re.sub(r"//[^\n]*|/\*.*?\*/", "", text, flags=re.DOTALL)
    cuda, opencl = "__global__" in code, bool(re.search(r"\b__kernel\b|\bkernel\s+void\b", code))
    if "__kernel" not in code and cuda:
        return "cuda"
    if opencl and not cuda:
        return "opencl"
    raise RequestError('cannot tell the language of the source; give api="opencl" or api="cuda"')


class Sources:
    def __init__(self, text: str | None, path: Path | None, api: str | None) -> None:
        if text is None and path is None:
            raise RequestError("give the kernel's source, or its path=")
        if text is not None and re.fullmatch(r"[^\n(]+\.c[lu]", text, re.IGNORECASE):
            raise RequestError(f"that looks like the name of a file; give it as path={text!r}")
        api = api or (_BY_SUFFIX.get(path.suffix.lower()) if path else None)
        api = (api or _language_of(text or "")).lower()
        if api not in _BY_SUFFIX.values():
            raise RequestError(f'there is no api {api!r}; it is "opencl" or "cuda"')
        self.message = v1.KernelSource(api=f"API_{api.upper()}")
        self._folders: list[Path] = []
        self._by_real_path: dict[Path, int] = {}
        self._text_bytes = 0
        if text is not None:
            self._add(path or Path("kernel.cu" if api == "cuda" else "kernel.cl"), text.encode())
        elif path is not None:
            self._add_file(path)

    def prepare(self, broker: BrokerClient, include_dirs: Sequence[Path]) -> Message:
        while (prepared := broker.call("Prepare", self.message, v1.PreparedKernel)).wanted:
            for wanted in prepared.wanted:
                includer = self.message.files[wanted.file]
                if any(given.spelling == wanted.spelling for given in includer.includes):
                    continue
                beside = not wanted.angled or Path(wanted.spelling).is_absolute()
                folders = [self._folders[wanted.file]] * beside + list(include_dirs)
                found = [path for one in folders if (path := one / wanted.spelling).is_file()]
                index = self._add_file(found[0]) if found else None
                includer.includes.add(spelling=wanted.spelling, file=index)
        return prepared

    def _add_file(self, path: Path) -> int:
        """Returns the file's index. A file that is reached by several paths is added once."""
        real = path.resolve()
        if real not in self._by_real_path:
            with path.open("rb") as file:
                self._by_real_path[real] = self._add(path, file.read(_MAX_SOURCE_BYTES + 1))
        return self._by_real_path[real]

    def _add(self, path: Path, text: bytes) -> int:
        self._text_bytes += len(text)
        if self._text_bytes > _MAX_SOURCE_BYTES or len(self._folders) == _MAX_SOURCE_FILES:
            raise RequestError(
                f"with {path}, the kernel passes 16 MiB or {_MAX_SOURCE_FILES} files"
            )
        self.message.files.add(name=str(path), text=text)
        self._folders.append(path.parent)
        return len(self._folders) - 1
