"""The package's exceptions, divided by what a program would do about each."""

import re

from encke._core import Message
from encke.hints import to_python_terms


def printable(text: str) -> str:
    """Escapes control characters, since the text may come from any kernel."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", text)


class EnckeError(Exception):
    # A command of a context has failed, and the context takes no other until it is resumed.
    _stops_context = False

    def __str__(self) -> str:
        return printable(super().__str__())


class NoBroker(EnckeError, ConnectionError):
    """No broker answered, or the cluster has no leader."""


class AccessDenied(EnckeError):
    """The token is missing, has ended, or does not allow this."""


class RequestError(EnckeError, ValueError):
    """The request is wrong, and nothing was queued."""


class NotFound(RequestError):
    """There is no such job, batch or tuple."""


class LimitExceeded(EnckeError):
    """The pool has no room for the request now, or a limit forbids it."""


class JobError(EnckeError):
    """A job did not succeed. `log` is the compiler's, or what the runtime printed."""

    def __init__(self, message: str, log: str = "", job_id: str = "") -> None:
        super().__init__(message, log, job_id)
        self.message = message
        self.log = log
        self.job_id = job_id

    def __str__(self) -> str:
        subject = f"job {self.job_id}: " if self.job_id else ""
        return printable(f"{subject}{self.message}\n{self.log}".rstrip())


class BuildError(JobError):
    """The source did not compile."""


class LaunchError(JobError):
    """The device refused the launch, or had no memory for it."""


class KernelCrash(JobError):
    """The kernel faulted, as it does on an index outside a buffer."""


class JobTimeout(JobError):
    """The job ran past its `timeout`."""


class NoDevice(JobError):
    """No device could run the job within its `device_timeout`."""


class InputError(JobError):
    """An array that the job takes from the pool was never made, or is gone."""


class TransferError(JobError):
    """An array could not be moved."""


class Cancelled(JobError):
    pass


_BY_FAILURE: dict[str, type[JobError]] = {
    "build": BuildError,
    "launch": LaunchError,
    "crash": KernelCrash,
    "timeout": JobTimeout,
    "no_device": NoDevice,
    "input": InputError,
    "transfer": TransferError,
    "cancelled": Cancelled,
}
_BY_STATUS: dict[str, type[EnckeError]] = {
    "UNAVAILABLE": NoBroker,
    "UNAUTHENTICATED": AccessDenied,
    "PERMISSION_DENIED": AccessDenied,
    "INVALID_ARGUMENT": RequestError,
    "FAILED_PRECONDITION": RequestError,
    "ALREADY_EXISTS": RequestError,
    "OUT_OF_RANGE": RequestError,
    "NOT_FOUND": NotFound,
    "RESOURCE_EXHAUSTED": LimitExceeded,
    "ABORTED": BuildError,
    "CANCELLED": Cancelled,
    "DATA_LOSS": TransferError,
}


def from_job(job: Message) -> JobError:
    failure = job.failure
    kind = _BY_FAILURE.get(failure.kind, JobError)
    return kind(to_python_terms(failure.message), failure.log, job.id)


def from_status(code: str, message: str, failure: str) -> EnckeError:
    """The native module calls this. `failure` is the kind of failure, if the error has one."""
    kind = _BY_STATUS.get(code, EnckeError)
    if failure and kind not in (AccessDenied, LimitExceeded):
        kind = _BY_FAILURE.get(failure.lower(), JobError)
    if message.startswith("an input was never made") and kind is not Cancelled:
        kind = InputError
    message = to_python_terms(message)
    headline, _, log = message.partition("\n")
    error = kind(headline, log) if issubclass(kind, JobError) else kind(message)
    error._stops_context = bool(failure)
    return error


def annotated(error: EnckeError, context: str) -> EnckeError:
    if isinstance(error, JobError):
        return type(error)(f"{context}: {error.message}", error.log, error.job_id)
    return type(error)(f"{context}: {error}")


def without_values(cause: BaseException) -> InputError:
    """For a launch that takes an array which an earlier failure has left without values."""
    if isinstance(cause, InputError):
        return InputError(cause.message, cause.log)
    return InputError(f"an array that it takes has no values, after this failure: {cause}")
