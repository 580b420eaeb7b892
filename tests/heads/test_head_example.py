import runpy
from pathlib import Path

import pytest


def test_the_example_learns(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "head_on_your_model.py"))["main"]()
    printed = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    assert printed.pop("hazard estimates") == "mean"
    figure = {name: float(value) for name, value in printed.items()}
    assert figure["MAE"] < 0.85 * figure["MAE of the best constant"]
    assert figure["predicted / actual total"] == pytest.approx(1, abs=0.1)
    assert figure["predicted share past 10 s"] == pytest.approx(figure["actual share past 10 s"], abs=0.04)
