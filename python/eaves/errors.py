"""One exception for each kind of failure. Its message names the cause and the way out."""


class Error(Exception):
    """The base of all that follow."""


class BadInputError(Error, ValueError):
    """A file, model or array is not what it must be."""


class UnsupportedError(Error, NotImplementedError):
    """Valid, but beyond what eaves does."""


class UsageError(Error, ValueError):
    """The call or its options are wrong."""


class ResourceError(Error, RuntimeError):
    """The machine lacks something: a GPU, a compiler, memory, disk."""


class CancelledError(Error):
    """The progress callback stopped the build, or cancel_when() a request."""


class InternalError(Error, RuntimeError):
    """A fault in eaves."""


# In the order of eaves::ErrorKind, for the compiled module.
_BY_KIND = (BadInputError, UnsupportedError, UsageError, ResourceError, CancelledError, InternalError)
