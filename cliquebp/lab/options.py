"""The check of options that count something."""

import numbers

from cliquebp.errors import OptionError


def require_whole(least: int, **options: int) -> None:
    for option, value in options.items():
        if not (isinstance(value, numbers.Integral) and value >= least):
            raise OptionError(f"{option} must be a whole number from {least}, not {value!r}")
