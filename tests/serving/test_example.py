"""examples/score_with_onnxruntime.py, in an interpreter that has nothing but numpy and ONNX Runtime."""

import json
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import polars as pl
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "score_with_onnxruntime.py"


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    for package in map(distribution, ("numpy", "onnxruntime")):
        for name in {file.parts[0] for file in package.files} - {".."}:
            (folder / name).symlink_to(package.locate_file(name))

    def run(*arguments, text=""):
        command = [sys.executable, "-S", "-P", *map(str, arguments)]
        environment = {"PYTHONPATH": str(folder), "PYTHONUTF8": "1"}
        return subprocess.run(command, input=text, env=environment, capture_output=True, encoding="utf-8", check=True)

    return run


def scores(python, folder, rows, *strength):
    printed = python(EXAMPLE, folder / "model.onnx", *strength, text=rows.write_ndjson()).stdout
    return pl.DataFrame(map(json.loads, printed.splitlines()))


def test_the_interpreter_is_bare(bare_python):
    names = ["watchtime", "torch", "polars", "onnx", "onnxruntime"]
    code = f"from importlib.util import find_spec; print(*filter(find_spec, {names}))"
    assert bare_python("-c", code).stdout.split() == ["onnxruntime"]


def test_a_corrector_scores_as_predict_does(bare_python, corrector, saved_corrector, rows):
    found = scores(bare_python, saved_corrector, rows)
    np.testing.assert_allclose(found, corrector.predict(rows)[found.columns], rtol=1e-6)
    assert found.columns == ["corrected", "multiplier"]
    assert found["corrected"].null_count() == 1  # the row with no base
    assert scores(bare_python, saved_corrector, rows, 0)["corrected"].to_list() == rows["base"].to_list()


def test_a_head_with_lists_vectors_and_big_ids_scores_as_predict_does(bare_python, head, saved_head, head_rows):
    found = scores(bare_python, saved_head, head_rows)["predicted"]
    assert found.to_list() == pytest.approx(head.predict(head_rows)["predicted"].to_list(), rel=1e-6)
