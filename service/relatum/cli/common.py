"""What the commands share: options, logging, and errors in words."""

import inspect
import logging
import sys
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NoReturn, TypeVar

from typer import Option, Typer

from relatum.errors import RelatumError
from relatum.settings import Settings

T = TypeVar("T")

_AS_TYPED: dict[str, Any] = {"models": list[Path], "only": list[str], "api_key": str}
"""The settings that a command line gives in another type than they are kept in."""


def with_options(
    name: str, read: Callable[..., object], parameters: Iterable[inspect.Parameter] = ()
) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Give a command `read`'s parameters as options, and hand it what `read` returns as `name`."""
    added = list(parameters or inspect.signature(read).parameters.values())

    def decorate(command: Callable[..., T]) -> Callable[..., T]:
        @wraps(command)
        def run(**arguments: Any) -> T:
            value = read(**{option.name: arguments.pop(option.name) for option in added})
            return command(**{name: value}, **arguments)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != name]
        options = [option.replace(kind=option.KEYWORD_ONLY) for option in added]
        run.__signature__ = inspect.Signature(own + options)  # type: ignore[attr-defined]
        return run

    return decorate


def with_settings(*names: str) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Give a command an option for each of these settings, and hand it them as `settings`."""
    return with_options("settings", Settings.read, [*map(_option, names)])


def _option(name: str) -> inspect.Parameter:
    field, is_limit = Settings.model_fields[name], name.startswith("max_") or name == "deadline"
    option = Option(
        f"--{name.replace('_', '-')}",
        help=field.description,
        show_default=str(field.default) if field.default and not field.default_factory else False,
        rich_help_panel="Limits" if is_limit else None,
    )
    typed: Any = _AS_TYPED.get(name, field.annotation)
    kind = Annotated[typed | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)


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
    except ImportError as error:
        if extra is None:
            raise
        missing = isinstance(error, ModuleNotFoundError) and error.name
        cause = f"{missing} is not installed" if missing else f"An import failed ({error})"
        _fail(f"{cause}. Install Relatum with the extras [cpu,{extra}].")


def _fail(message: str) -> NoReturn:
    sys.exit(f"Error: {message}")
