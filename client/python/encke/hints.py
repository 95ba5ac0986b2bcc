"""Rewrites the command-line flags in the core's messages as their Python equivalents."""

import re

_IN_PYTHON = {
    "--arg 0=int32:5 --arg 1=@x.npy": "kernel(numpy.int32(5), x)",
    "as --arg NAME=VALUE": "by position or by name",
    "@FILE, zeros:N, like:NAME, same:NAME, buffer:ID or null": (
        "an array, encke.zeros, encke.like, encke.same or None"
    ),
    "@FILE.npy, zeros:HEIGHT,WIDTH[,CHANNELS] or like:NAME": "an array, encke.zeros or encke.like",
    "@FILE for a struct": "a structured value for a struct",
    "bits as @FILE": "bits as bytes",
    "bytes as @FILE": "bytes as a structured value or bytes",
    "local:BYTES": "encke.local(BYTES)",
    "flags of their own: -D, -I and --include": "options of their own: defines and include_dirs",
    "its folder with -I": "its folder in include_dirs",
    "--local SIZE, or --local auto": 'a local_size, or local_size="auto"',
    "--shared BYTES": "shared_mem=BYTES",
    "--kernel '": "name='",
    "--kernel": "name=",
    "--global": "global_size",
    "--local": "local_size",
    "--offset": "global_offset",
    "--shared": "shared_mem",
    "--token": "token=",
    "--insecure": "insecure=True",
    "--as ": "as_user=",
    "`encke batches`": "pool.batches()",
    "run the program again, or open the context with Replay::kApproximate": "run the program again",
    **{
        f"--{flag}": flag.replace("-", "_")
        for flag in ("grid", "block", "require", "prefer", "timeout", "device-timeout", "no-port")
    },
}
_ADVICE = re.compile(
    r"--symbol (?P<symbol>\S+)=@FILE|(?<![\w-])(" + "|".join(map(re.escape, _IN_PYTHON)) + ")"
)


def to_python_terms(message: str) -> str:
    def reworded(found: re.Match[str]) -> str:
        if found["symbol"]:
            return f"symbols={{{found['symbol']!r}: ARRAY}}"
        return _IN_PYTHON[found[0]]

    return _ADVICE.sub(reworded, message)
