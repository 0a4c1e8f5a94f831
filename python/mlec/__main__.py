"""The `mlec` command."""

import signal
import sys

from . import _core


def main() -> int:
    """Runs the command line in `sys.argv`, and returns its exit status."""
    # Python's handler would run only after the command had finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _core.run_command_line(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
