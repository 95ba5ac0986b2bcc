"""Runs OpenCL and CUDA kernels on whichever device of a pool will finish them first.

with encke.start() as pool:
    saxpy = pool.kernel(source, "saxpy")
    y = saxpy(a=2.5, x=x, y=y, global_size=x.size)["y"]
"""

from encke._core import version as __version__
from encke.arguments import like, local, same, zeros
from encke.arrays import Array
from encke.batches import Batch, BatchCounts, BatchJob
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
from encke.kernels import Kernel, Launch, Variant, variant
from encke.options import LaunchOptions
from encke.pool import Device, Pool, connect
from encke.private_pool import start
from encke.sequence import Sequence
from encke.tuning import Tuning
from encke.tuples import Tuple, TupleSpace

__all__ = [
    "AccessDenied",
    "Array",
    "Batch",
    "BatchCounts",
    "BatchJob",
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
    "Tuning",
    "Tuple",
    "TupleSpace",
    "Variant",
    "__version__",
    "connect",
    "from_bfloat16",
    "like",
    "local",
    "same",
    "start",
    "to_bfloat16",
    "variant",
    "zeros",
]
