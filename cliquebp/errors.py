"""The errors and warnings that cliquebp raises."""

import difflib
import numbers
import sys
import warnings
from collections.abc import Hashable, Sequence


class CliqueBPError(Exception):
    """The base of every error that a model, a file, evidence or an option can cause."""


class ModelError(CliqueBPError):
    """A model, a model file or a cluster graph is not valid."""


class EvidenceError(CliqueBPError):
    """A query names an unknown variable or state, or gives a likelihood that is not valid."""


class ImpossibleEvidenceError(CliqueBPError):
    """The evidence has probability zero."""

    def __init__(self, message: str = "the evidence has probability zero under this model") -> None:
        super().__init__(message)


class TooLargeError(CliqueBPError):
    """The work is over a limit. Raised before anything of that size is allocated."""

    def __init__(self, reason: str, advice: str = "", is_of_memory: bool = False) -> None:
        super().__init__(f"{reason}; {advice}" if advice else reason)
        self.reason, self.is_of_memory = reason, is_of_memory

    def advising(self, advice: str) -> "TooLargeError":
        """The same refusal, for someone who has other ways out."""
        return TooLargeError(self.reason, advice, self.is_of_memory)


class NotFound(CliqueBPError):
    """A search for a possible assignment gave up."""

    def __init__(
        self, message: str = "no assignment of positive probability was found; there may be none"
    ) -> None:
        super().__init__(message)


class DivergenceError(CliqueBPError):
    """A number was asked of Gaussian messages that diverged."""

    def __init__(
        self,
        message: str = "Gaussian belief propagation diverged, so it has no numbers; "
        "try more damping, or JunctionTree",
    ) -> None:
        super().__init__(message)


class OptionError(CliqueBPError, ValueError):
    """An option has a value that it cannot take."""


class ConvergenceWarning(UserWarning):
    """A loopy run stopped at its iteration limit."""


class ApproximationWarning(UserWarning):
    """An exact engine could give only an approximate answer."""


def warn(message: str, kind: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's own code that called into this package."""
    frame, level, inside = sys._getframe(), 1, ("cliquebp", "contextlib")
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in inside:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, kind, stacklevel=level)


def choices(given: object, valid: Sequence[Hashable]) -> str:
    """The end of a message about an unknown name: the valid names if few, else the nearest ones."""
    if len(valid) <= 12:
        return "choose from " + ", ".join(map(repr, valid))
    by_text = {str(name).casefold(): name for name in valid[:20_000]}
    if near := difflib.get_close_matches(str(given).casefold(), by_text):
        return "did you mean " + " or ".join(repr(by_text[text]) for text in near) + "?"
    return f"choose from {', '.join(map(repr, valid[:8]))}, ... ({len(valid):,} in all)"


def positive(option: str, value: float, least: float = 0) -> float:
    """The value of an option that must be a number above 0, and at least ``least``."""
    if not (isinstance(value, (float, int, numbers.Real)) and value > 0 and value >= least):
        bound = f"of at least {least:,}" if least else "above 0"
        raise OptionError(f"{option} must be a number {bound}, not {value!r}")
    return float(value)


def require_whole(least: int, **options: int) -> None:
    for option, value in options.items():
        if not (isinstance(value, (int, numbers.Integral)) and value >= least):
            raise OptionError(f"{option} must be a whole number from {least}, not {value!r}")
