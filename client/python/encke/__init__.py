"""Runs OpenCL and CUDA kernels on whichever device of a pool will finish them first.

with encke.connect() as pool:
    saxpy = pool.kernel(source, "saxpy")
    y = saxpy(a=2.5, x=x, y=y, global_size=x.size)["y"]
"""

from encke.arguments import like, local, same, zeros
from encke.arrays import Array
from encke.conversions import from_bfloat16, to_bfloat16
from encke.errors import (
    AccessDenied,
    BuildError,
    Cancelled,
    EnckeError,
    InputError,
    JobError,
    JobTimeout,
    KernelCrash,
    LaunchError,
    LimitExceeded,
    NoBroker,
    NoDevice,
    NotFound,
    RequestError,
    TransferError,
)
from encke.explanation import Candidate, Decision, Explanation, Times
from encke.jobs import Job, Result
from encke.kernels import Kernel, Launch
from encke.options import LaunchOptions
from encke.pool import Device, Pool, connect
from encke.sequence import Sequence

__all__ = [
    "AccessDenied",
    "Array",
    "BuildError",
    "Cancelled",
    "Candidate",
    "Decision",
    "Device",
    "EnckeError",
    "Explanation",
    "InputError",
    "Job",
    "JobError",
    "JobTimeout",
    "Kernel",
    "KernelCrash",
    "Launch",
    "LaunchError",
    "LaunchOptions",
    "LimitExceeded",
    "NoBroker",
    "NoDevice",
    "NotFound",
    "Pool",
    "RequestError",
    "Result",
    "Sequence",
    "Times",
    "TransferError",
    "connect",
    "from_bfloat16",
    "like",
    "local",
    "same",
    "to_bfloat16",
    "zeros",
]
