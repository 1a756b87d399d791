"""`python -m dataflow` is the `dataflow` command."""

import sys

from dataflow.cli import main

if __name__ == "__main__":
    sys.exit(main())
