"""Large graphs are prepared once, and a damaged or unwritable copy costs only time."""

import numpy as np
import onnx
import pytest

from relatum.runtime.onnx import OnnxRuntime
from relatum.runtime.prepared import GRAPH, WEIGHTS
from relatum_export.export.parsing import parse_graph

MATRIX = np.random.default_rng(0).standard_normal((64, 64), np.float32)
ROWS = np.ones((2, 64), np.float32)


@pytest.fixture
def start():
    """Opens the graph as a new process would, checks it, and says if it read the weights."""
    text = "g (float[n, 64] x) => (float[n, 64] y) { half = Neg (w) y = MatMul (x, half) }"
    model = onnx.load_from_string(parse_graph(text, w=MATRIX))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location="hub")
    model.graph.initializer[0].ClearField("raw_data")

    def start(place):
        reads = []
        session = OnnxRuntime("cpu", 1).open_prepared(
            model.SerializeToString(), lambda: reads.append(1) or {"w": MATRIX.copy()}, place
        )
        assert session.keep(x=ROWS) == pytest.approx(-ROWS @ MATRIX, abs=1e-4)
        return bool(reads)

    return start


def test_only_the_first_start_reads_the_weights(start, tmp_path):
    assert [start(tmp_path / "g") for _ in range(3)] == [True, False, False]


@pytest.mark.parametrize("name", [GRAPH, WEIGHTS])
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(path.read_bytes()[:99]),
        lambda path: path.write_bytes(bytes(path.stat().st_size)),
    ],
)
def test_a_damaged_copy_is_made_again(start, tmp_path, name, damage):
    start(tmp_path / "g")
    damage(next(tmp_path.rglob(name)))
    assert [start(tmp_path / "g") for _ in range(2)] == [True, False]


def test_a_cache_that_cannot_be_written_is_done_without(start, tmp_path):
    (tmp_path / "file").touch()
    assert [start(tmp_path / "file" / "g") for _ in range(2)] == [True, True]
