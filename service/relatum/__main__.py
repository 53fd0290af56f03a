"""Starts the `relatum` command."""

import atexit
import gc


def main() -> None:
    """Imports leave no garbage, and the exit needs none found. Looking takes a third of a start."""
    gc.disable()
    from relatum import cli

    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    cli.main()


if __name__ == "__main__":
    main()
