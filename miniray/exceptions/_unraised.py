"""Errors of Ray that miniray never raises. Programs name them in `except` clauses."""

from miniray.exceptions import ObjectLostError, RayError, RaySystemError


class AuthenticationError(RayError, ConnectionError):
    """The cluster refused the token."""


class CrossLanguageError(RayError):
    """A Java or C++ task raised."""


class LocalRayletDiedError(RayError):
    """The node's scheduler died."""


class OutOfDiskError(RayError):
    """The disk had no room to spill an object."""


class PlasmaObjectNotAvailable(RayError):
    """The object was not in the store in time."""


class RpcError(RayError):
    """A call between Ray's services failed."""


class UserCodeException(RayError):
    """User code raised."""


class ObjectRefStreamEndOfStreamError(RayError):
    """A generator has no more items."""


class ObjectFetchTimedOutError(ObjectLostError):
    """The object did not come from another node in time."""


class ObjectFreedError(ObjectLostError):
    """The object was freed by hand."""


class ReferenceCountingAssertionError(ObjectLostError, AssertionError):
    """The object was deleted while a ref to it was in use."""


class OufOfBandObjectRefSerializationException(RayError):
    """User code pickled a ref where that is forbidden. The spelling is Ray's."""


class GcsPassiveError(RpcError):
    """The control store is on standby."""


class StreamingGeneratorReplayInconsistentError(RaySystemError):
    """A retried generator gave another number of items."""


class RayDirectTransportError(RaySystemError):
    """A transfer between accelerators failed."""
