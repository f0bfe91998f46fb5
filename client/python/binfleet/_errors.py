"""What binfleet raises, beside ValueError, TypeError and KeyError for wrong input."""


class Error(Exception):
    """Trouble in the fleet or on a device."""


class UnavailableError(Error):
    """The fleet did not answer in time. A task with a key can safely be run again."""


class DataLossError(Error):
    """A worker that held cells of the book is gone. Reset or delete the book."""


class CapacityError(Error):
    """Memory or a quota is too small for what was asked."""


class StateError(Error):
    """The book was reset, replaced or edited, the task has ended, or a device is unfit."""


class AuthenticationError(Error):
    """The fleet does not know the token, or its certificate is not the one expected."""


class PermissionDeniedError(Error):
    """The token lacks the right, or has it only for other books."""


class NotFoundError(Error, KeyError):
    """There is no such book, histogram or label."""

    __str__ = Error.__str__  # KeyError would quote the message.


class ExistsError(Error, ValueError):
    """The name of a book is taken."""


class ConflictError(Error, ValueError):
    """A task's key has counted with other contents, or a drop would take only a part of them."""


class OutOfRangeError(IndexError, ValueError):
    """An index is outside its axis, or integer weights outgrow their cells."""


class UnkeyedFillWarning(UserWarning):
    """A fill has no key, and takes its Dask task's, which covers retries but not all reruns."""


_BY_CODE: dict[str, type[Exception]] = {
    "ALREADY_EXISTS": ExistsError,
    "CONFLICT": ConflictError,
    "DATA_LOSS": DataLossError,
    "FAILED_PRECONDITION": StateError,
    "INVALID_ARGUMENT": ValueError,
    "NOT_FOUND": NotFoundError,
    "OUT_OF_RANGE": OutOfRangeError,
    "PERMISSION_DENIED": PermissionDeniedError,
    "RESOURCE_EXHAUSTED": CapacityError,
    "UNAUTHENTICATED": AuthenticationError,
    "UNAVAILABLE": UnavailableError,
}


def from_status(code: str, message: bytes) -> Exception:
    """The extension calls this for every error of the C++ library."""
    return _BY_CODE.get(code, Error)(message.decode(errors="backslashreplace"))
