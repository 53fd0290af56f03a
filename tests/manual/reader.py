"""Follows a page from top to bottom as a reader would, in one folder and with real servers."""

import io
import json
import os
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import ExitStack, chdir, redirect_stdout
from itertools import pairwise
from pathlib import Path

import pytest

from tests.helpers import program
from tests.manual.blocks import ROOT, Block, blocks_of
from tests.servers import serving

ADDRESS = "http://127.0.0.1:8000"
SHARED_SERVERS = {(): "server", ("--detector",): "detector_server"}
"""The fixtures that stand for `relatum serve` with these options."""
VARIABLES = {"RELATUM_DEVICE": "cpu", "COLUMNS": "100"}
TOLERANCE = 0.05
"""Shown scores are rounded, and INT8 kernels differ a little between processors."""
DECIMAL = r"-?\d+\.\d+"


def follow(page, folder, fixture):
    """Run the page's examples in `folder`. `fixture` gives a pytest fixture by its name."""
    (folder / "service").symlink_to(ROOT / "service")
    with chdir(folder), ExitStack() as servers:
        if (setup := Path(__file__).with_name("pages") / f"{page.stem}.py").exists():
            runpy.run_path(setup)["prepare"](folder)
        reader = Reader(fixture, servers)
        for block, after in pairwise([*blocks_of(page), Block("", "", "")]):
            reader.read(block, shown=after if after.mark == "output" else None)


class Reader:
    def __init__(self, fixture, servers):
        self._fixture, self._servers = fixture, servers
        self._own_server = None
        self._shared_server = "server"
        self._variables = {"__name__": "__main__"}

    def read(self, block, shown):
        if block.mark.startswith("file="):
            path = Path(block.mark.removeprefix("file="))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block.text, encoding="utf-8")
        if block.mark or block.language not in ("sh", "python"):
            assert not shown, f"Output is shown for a block that doesn't run:\n{block.text}"
        elif block.language == "python":
            check_output(shown, self._python(block.text))
        else:
            with_errors = shown is None or shown.language != "json"
            check_output(shown, self._shell(block.text, with_errors))

    @property
    def _url(self):
        return (self._own_server or self._fixture(self._shared_server)).url

    def _addressed(self, text):
        host = ADDRESS.removeprefix("http://")
        return text.replace(host, self._url.removeprefix("http://")) if host in text else text

    def _python(self, text):
        with redirect_stdout(io.StringIO()) as printed:
            exec(self._addressed(text), self._variables)
        return printed.getvalue()

    def _shell(self, text, with_errors):
        assert not re.search(r"\b(pip install|docker|kubectl) ", text), f"Mark not-run:\n{text}"
        printed = ""
        for part in re.split(r"^(relatum serve\b.*)\n", text.replace("\\\n", ""), flags=re.M):
            if part.startswith("relatum serve"):
                self._serve(*shlex.split(part.replace(" &", ""), comments=True)[2:])
            elif part.strip():
                printed += self._bash(part, with_errors)
        return printed

    def _serve(self, *options):
        self._servers.close()
        self._own_server, self._shared_server = None, SHARED_SERVERS.get(options)
        if not self._shared_server:
            self._own_server = self._servers.enter_context(serving(*options))

    def _bash(self, script, with_errors):
        for name in re.findall(r"\b(curl|dot|jq|unzip) ", script):
            program(name)
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", self._addressed(script)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if with_errors else None,
            encoding="utf-8",
            env=os.environ | VARIABLES | {"PATH": path, "RELATUM_URL": self._url},
        )
        assert done.returncode == 0, f"{script}\ngave\n{done.stdout}"
        return done.stdout


def check_output(shown, real):
    if shown is None:
        assert '"about:blank"' not in real, f"The server refused the call:\n{real}"
    else:
        assert matches(shown, real), f"The page shows\n{shown.text}\nbut the example gave\n{real}"


def matches(shown, real):
    """Spacing is free, decimals may differ by `TOLERANCE`, and in text `...` is anything."""
    if shown.language == "json":
        return _same_json(json.loads(shown.text), json.loads(real))
    words = re.findall(rf"\.\.\.|{DECIMAL}|\w+|\S", shown.text)
    decimals = [word for word in words if re.fullmatch(DECIMAL, word)]
    special = {"...": ".*?"} | dict.fromkeys(decimals, r"(-?\d+(?:\.\d+)?)")
    pattern = r"\s*".join(special.get(word, re.escape(word)) for word in words)
    found = re.fullmatch(pattern, real.strip(), re.DOTALL)
    return bool(found) and _same_json([*map(float, decimals)], [*map(float, found.groups())])


def _same_json(shown, real):
    match shown, real:
        case dict(), dict():
            return shown.keys() == real.keys() and all(_same_json(shown[k], real[k]) for k in real)
        case list(), list():
            return len(shown) == len(real) and all(map(_same_json, shown, real))
        case float(), float() | int():
            return real == pytest.approx(shown, abs=TOLERANCE)
    return shown == real
