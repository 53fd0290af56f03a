"""What the commands share: options, logging, and errors in words."""

import logging
import sys
from pathlib import Path
from typing import Annotated, NoReturn

from typer import Option, Typer

from relatum.errors import RelatumError
from relatum.runtime.session import DeviceChoice, Precision

DeviceOption = Annotated[
    DeviceChoice, Option(envvar="RELATUM_DEVICE", help="`cuda` fails if there is no usable GPU.")
]
PrecisionOption = Annotated[
    Precision | None,
    Option(
        envvar="RELATUM_PRECISION",
        help="Of the backbone: int8 on the CPU and fp16 on CUDA by default.",
    ),
]
ModelsOption = Annotated[
    Path | None,
    Option(
        envvar="RELATUM_MODELS", help="A bundle, or a folder of them, in place of the shipped ones."
    ),
]
DetectorOption = Annotated[
    bool,
    Option("--detector", envvar="RELATUM_DETECTOR", help="Detect objects where none are given."),
]
MemoryOption = Annotated[
    str | None,
    Option(
        envvar="RELATUM_MEMORY",
        help="Where camera memory lives: an SQLite file, or a redis:// URL.",
    ),
]


def new_app(summary: str) -> Typer:
    return Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
    )


def run_app(app: Typer, extra: str | None = None) -> None:
    """Run a command line. What the user can put right is one message, and no traceback."""
    logging.basicConfig(format="%(message)s")
    for package in ("relatum", "relatum_export"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        app()
    except RelatumError as error:
        _fail(str(error))
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except ModuleNotFoundError as error:
        if extra is None:
            raise
        _fail(f"{error.name} is not installed. Install Relatum with the extras [cpu,{extra}].")


def _fail(message: str) -> NoReturn:
    sys.exit(f"Error: {message}")
