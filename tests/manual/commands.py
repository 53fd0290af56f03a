"""Checks the commands that a page names against the real ones, without running them."""

import re
import tomllib

from typer.main import get_command

from relatum.cli import app
from relatum_export.cli import app as export_app
from tests.manual.blocks import ROOT

PROGRAMS = {"relatum": get_command(app), "relatum-export": get_command(export_app)}
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
OPTION = r"(?<![\w-])--[a-z][a-z-]*"
REST = r"((?:[^\n|&;#\\]|\\\n)*)"
"""A command's arguments, up to its end."""


def options_of(command):
    """A command's parameters, by each of their spellings."""
    return {
        name: parameter
        for parameter in command.params
        for name in (*parameter.opts, *parameter.secondary_opts)
        if name.startswith("--")
    }


def faults_in(code):
    """Each subcommand, option, choice, benchmark or extra in this code that doesn't exist."""
    call = rf"(?:^|&& |bin/|\| )(relatum|relatum-export) ([a-z]+){REST}"
    for program, name, rest in re.findall(call, code, re.MULTILINE):
        if command := PROGRAMS[program].commands.get(name):
            yield from (f"{program} {name} {fault}" for fault in _bad_options(command, rest))
        else:
            yield f"{program} {name}"
    for module, rest in re.findall(rf"python -m ((?:benchmarks|relatum|tests)[\w.]*){REST}", code):
        yield from (f"python -m {module} {fault}" for fault in _bad_script(module, rest))
    for extras in re.findall(r"(?:\.|relatum)\[([a-z,]+)\]", code):
        yield from (f"the extra {name}" for name in extras.split(",") if name not in EXTRAS)


def _bad_options(command, arguments):
    known = options_of(command)
    for option, value in re.findall(rf"({OPTION})(?: ([a-z][\w-]*))?", arguments):
        choices = known[option].type_descriptor.choices if option in known else None
        if option not in (*known, "--help") or (value and choices and value not in choices):
            yield f"{option} {value}".strip()


def _bad_script(module, arguments):
    """Scripts are read, since importing them would load PyTorch."""
    paths = [root / module.replace(".", "/") for root in (ROOT, ROOT / "model_export")]
    files = [file for path in paths for file in (path.with_suffix(".py"), path / "__main__.py")]
    source = "".join(file.read_text() for file in files if file.exists())
    if not source:
        return ["(no such module)"]
    options = re.findall(OPTION, arguments)
    return [o for o in options if not re.search(rf"\b{o[2:].replace('-', '[-_]')}\b", source)]
