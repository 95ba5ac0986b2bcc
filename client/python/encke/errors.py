"""The package's exceptions, divided by what a program would do about each."""

from grpc import StatusCode

from encke.hints import to_python_terms
from encke.wire import Message, enum_name, printable


class EnckeError(Exception):
    def __str__(self) -> str:
        return printable(super().__str__())


class NoBroker(EnckeError, ConnectionError):
    """No broker answered, or the cluster has no leader."""


class AccessDenied(EnckeError):
    """The token is missing, has ended, or does not allow this."""


class RequestError(EnckeError, ValueError):
    """The request is wrong, and nothing was queued."""


class NotFound(RequestError):
    """There is no such job or buffer."""


class LimitExceeded(EnckeError):
    """The pool has no room for the request now, or a limit forbids it."""


def closed() -> RequestError:
    return RequestError(
        "the pool has been closed, and with it went its arrays and the large results of `submit`; "
        "use them inside the `with` block"
    )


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
_BY_STATUS: dict[StatusCode, type[EnckeError]] = {
    StatusCode.UNAVAILABLE: NoBroker,
    StatusCode.UNAUTHENTICATED: AccessDenied,
    StatusCode.PERMISSION_DENIED: AccessDenied,
    StatusCode.INVALID_ARGUMENT: RequestError,
    StatusCode.FAILED_PRECONDITION: RequestError,
    StatusCode.ALREADY_EXISTS: RequestError,
    StatusCode.OUT_OF_RANGE: RequestError,
    StatusCode.NOT_FOUND: NotFound,
    StatusCode.RESOURCE_EXHAUSTED: LimitExceeded,
}
_BY_NUMBER = {code.value[0]: code for code in StatusCode}


def from_job(job: Message) -> JobError:
    kind = _BY_FAILURE.get(enum_name(job.failure, "kind"), JobError)
    return kind(to_python_terms(job.failure.message), job.failure.log, job.id)


def code_of(refusal: Message) -> StatusCode:
    return _BY_NUMBER.get(refusal.code, StatusCode.UNKNOWN)


def from_status(
    code: StatusCode, message: str, if_aborted: type[JobError] = BuildError
) -> EnckeError:
    message = to_python_terms(message)
    if code == StatusCode.ABORTED:
        headline, _, log = message.partition("\n")
        return if_aborted(headline, log)
    return _BY_STATUS.get(code, EnckeError)(message)
