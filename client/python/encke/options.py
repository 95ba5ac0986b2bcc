"""How a kernel is launched, and where."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from encke.arguments import Sizes, plain_array, sizes
from encke.errors import RequestError
from encke.wire import Message, bytes_of, describe, v1


class LaunchOptions(TypedDict, total=False):
    """Give `global_size` and perhaps `local_size`, or `grid` and `block`. Times are in seconds."""

    global_size: Sizes
    local_size: Sizes | Literal["auto"] | None
    global_offset: Sizes
    grid: Sizes
    block: Sizes
    # CUDA's dynamic shared memory in bytes, and its __constant__ variables by name.
    shared_mem: int
    symbols: Mapping[str, Any]
    # Selectors, such as "kind=gpu,memory>=8GiB".
    require: str | Sequence[str]
    prefer: str | Sequence[str]
    priority: int
    timeout: float
    device_timeout: float
    no_port: bool


_SIZES = {
    "global_size": "global",
    "local_size": "local",
    "global_offset": "offset",
    "grid": "grid",
    "block": "block",
}
OF_LAUNCH = frozenset({*_SIZES, "shared_mem", "symbols"})
NAMES = frozenset(LaunchOptions.__annotations__)
_FIELDS = {"timeout": "timeout_seconds", "device_timeout": "device_timeout_seconds"}


def write_launch(options: Mapping[str, Any], part: Message) -> None:
    """`part` is a Submission or a Step."""
    for option, field in _SIZES.items():
        given = options.get(option)
        if isinstance(given, str) and (option, given) == ("local_size", "auto"):
            part.launch.local_auto = True
        elif given is not None:
            getattr(part.launch, field).extend(sizes(given, option))
    if "shared_mem" in options:
        part.launch.shared_bytes = sizes([options["shared_mem"]], "shared_mem")[0]
    for name, value in options.get("symbols", {}).items():
        array, layout = plain_array(value, f"symbol `{name}`"), v1.Array()
        describe(layout, array.dtype, array.shape)
        part.symbols.add(name=name, data=bytes(bytes_of(array)), dtype=layout.dtype)


def write_placement(options: Mapping[str, Any], submission: Message) -> None:
    for option, value in options.items():
        if option not in NAMES:
            raise RequestError(
                f"there is no option `{option}`; there are {', '.join(sorted(NAMES))}"
            )
        if option in OF_LAUNCH or value is None:
            continue
        try:
            if option in ("require", "prefer"):
                getattr(submission, option).extend([value] if isinstance(value, str) else value)
            else:
                setattr(submission, _FIELDS.get(option, option), value)
        except (TypeError, ValueError):
            raise RequestError(f"{option} cannot be {value!r}") from None
