"""How a kernel is launched, and where."""

import operator
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, TypedDict

from encke import _core
from encke.errors import RequestError
from encke.host_arrays import Sizes, plain_array, sizes
from encke.layouts import bytes_of, dtype_text

if TYPE_CHECKING:
    from encke.kernels import Launch, Variant

# For a kernel that is tuned, a size may be an expression of its parameters.
TunedSizes = Sizes | str | Sequence[int | str]


class LaunchOptions(TypedDict, total=False):
    """Give `global_size` and perhaps `local_size`, or `grid` and `block`. Times are in seconds."""

    global_size: TunedSizes
    # It may also be "auto".
    local_size: TunedSizes | None
    global_offset: Sizes
    grid: TunedSizes
    block: TunedSizes
    # CUDA's dynamic shared memory in bytes, and its __constant__ variables by name.
    shared_mem: int | str
    symbols: Mapping[str, Any]
    # Selectors, such as "kind=gpu,memory>=8GiB".
    require: str | Sequence[str]
    prefer: str | Sequence[str]
    priority: int
    timeout: float
    device_timeout: float
    no_port: bool
    rdma_only: bool
    # Other kernels that compute the same, by names of your choice. The broker may run any of them.
    variants: "Mapping[str, Launch | Variant]"


_SIZES = frozenset({"global_size", "local_size", "global_offset", "grid", "block"})
OF_LAUNCH = _SIZES | {"shared_mem", "symbols"}
# In the order of Request::Size.
_TUNABLE = ("global_size", "local_size", "grid", "block", "shared_mem")
NAMES = frozenset(LaunchOptions.__annotations__)


def _checked(option: str, value: Any) -> Any:
    if option in ("require", "prefer"):
        selectors = (value,) if isinstance(value, str) else tuple(value)
        if all(isinstance(selector, str) for selector in selectors):
            return selectors
    elif option == "priority":
        if abs(operator.index(value)) < 1 << 31:
            return operator.index(value)
    elif option in ("timeout", "device_timeout"):
        if isinstance(value, Real) and float(value) >= 0:
            return float(value)
    elif option in ("symbols", "variants"):
        if isinstance(value, Mapping) and (
            option == "symbols" or all(hasattr(one, "_as_variant") for one in value.values())
        ):
            return dict(value)
    else:
        return bool(operator.index(value))
    raise TypeError


def check(option: str, value: Any) -> Any:
    """Returns the value in a plain form. None stands for the default."""
    if option not in NAMES:
        raise RequestError(f"there is no option `{option}`; there are {', '.join(sorted(NAMES))}")
    if value is None:
        return None
    if option in _TUNABLE and isinstance(value, str):
        return value
    if option in _TUNABLE and isinstance(value, tuple | list) and str in map(type, value):
        return ",".join(map(str, value))
    if option in _SIZES:
        return sizes(value, option)
    if option == "shared_mem":
        return sizes([value], option)[0]
    try:
        return _checked(option, value)
    except TypeError:
        raise RequestError(f"{option} cannot be {value!r}") from None


def write_launch(options: Mapping[str, Any], request: _core.Request) -> None:
    for option, value in options.items():
        if value is None or option not in OF_LAUNCH:
            continue
        if option == "symbols":
            for name, given in value.items():
                array = plain_array(given, f"symbol `{name}`")
                request.symbol(name, bytes_of(array), dtype_text(array.dtype))
        elif value == "auto" and option == "local_size":
            request.local_auto()
        elif isinstance(value, str):
            request.size_by(_TUNABLE.index(option), value)
        else:
            getattr(request, option)(value)


def write_placement(options: Mapping[str, Any], request: _core.Request) -> None:
    for option, value in options.items():
        if value is None or option in OF_LAUNCH or option == "variants":
            continue
        if isinstance(value, tuple):
            for selector in value:
                getattr(request, option)(selector)
        elif value is True:
            getattr(request, option)()
        elif value is not False:
            getattr(request, option)(value)
