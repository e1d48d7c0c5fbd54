"""fastenet's warnings and errors."""


class ConvergenceWarning(UserWarning):
    """Some model did not reach `tol`. Its `converged` is False, and its `gap` says how far it got."""

    __module__ = "fastenet"


class GridEdgeWarning(UserWarning):
    """The cross-validation error is still falling at the smallest alpha."""

    __module__ = "fastenet"


class DivergenceError(ValueError, ArithmeticError):
    """The learning rate is too large for the data."""

    __module__ = "fastenet"


class NotNumericError(ValueError, TypeError):
    """Data holds text, dates, categories or complex numbers."""

    __module__ = "fastenet"


class TooLargeError(ValueError, MemoryError):
    """A result or a workspace would not fit in memory."""

    __module__ = "fastenet"
