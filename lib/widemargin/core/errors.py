"""Errors whose message is meant for the user. The commands print them as one line."""


class WidemarginError(Exception):
    """Base of every error that names its cause."""


class InputError(WidemarginError, ValueError):
    """The data or a parameter cannot be used."""


class FormatError(WidemarginError, ValueError):
    """A stored model is truncated, altered or from a newer release."""


class BudgetError(WidemarginError, MemoryError):
    """The job cannot fit in ``memory_mb``."""


class ConflictError(WidemarginError):
    """Another run committed first. This one stored nothing, and running it again is safe."""
