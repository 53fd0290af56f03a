"""The manual lists every setting with its default, and every metric and stage."""

import re

from prometheus_client import generate_latest

from relatum.http.board import Board
from relatum.http.metrics import Metrics
from relatum.settings import Settings
from tests.manual.test_tables import listed, names, source, table


def test_every_setting_and_its_default():
    shown = {names(row[0])[0]: row[1] for row in table("settings.md", "Option")}
    fields = {f"--{name.replace('_', '-')}": own for name, own in Settings.model_fields.items()}
    assert shown.keys() == fields.keys()
    for option, field in fields.items():
        if type(field.default) in (int, float):
            assert float(shown[option].split()[0].replace(",", "")) == field.default, option


def test_every_metric_and_stage():
    text = generate_latest(Metrics(Board.alone()).registry).decode()
    metrics = set(re.findall(r"^# TYPE (relatum_\w+)(?<!_created) ", text, re.MULTILINE))
    assert listed("operations.md", "Metric") == metrics
    stages = set(re.findall(r'stage\("(\w+)"\)', source(".", "*.py")))
    assert listed("operations.md", "Stage") == stages | {"queue"}
