"""``python -m cliquebp`` is the ``cliquebp`` command."""

import sys

from cliquebp.cli import main

if __name__ == "__main__":
    sys.exit(main())
