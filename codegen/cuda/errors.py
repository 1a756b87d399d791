"""What can go wrong on the way to a GPU."""


class UnavailableError(RuntimeError):
    """The extra, the driver or the GPU is missing. The message says which."""


class UnsupportedError(NotImplementedError):
    """The program holds something that cannot run on a GPU. The message names it."""


class DriverError(RuntimeError):
    """A call to the CUDA driver failed."""
