import json

import polars as pl
import pytest
from typer.testing import CliRunner

from watchtime.cli.app import app
from watchtime.datasets.simulation import SPEC, simulate
from watchtime.errors import InputError

TREATMENT = "<b>新$x$"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arm = pl.when(pl.col("user_id") % 2 == 0).then(pl.lit("control")).otherwise(pl.lit(TREATMENT))
    simulate(4000, days=7, first_day=7).with_columns(arm=arm).write_parquet("logs.parquet")
    simulate(4000, days=7).write_parquet("pre.parquet")
    (tmp_path / "spec.toml").write_text(SPEC.to_toml())


def run(options):
    return CliRunner().invoke(app, f"ab logs.parquet --arm arm {options}", catch_exceptions=False)


def test_the_page_and_the_text_agree_and_names_stay_text(tmp_path):
    result = run("-c spec.toml --pre pre.parquet --ratio is_like -o report.html")
    page = (tmp_path / "report.html").read_text()
    assert result.exit_code == 0
    assert TREATMENT in result.stdout
    assert TREATMENT not in page
    band = result.stdout.splitlines()[0].rpartition(" ")[2]
    for words in ("completion rate", "is_like per impression", "narrowed by CUPED", band):
        assert words in page
        assert words in result.stdout


def test_a_mismatch_exits_3_and_still_prints_json():
    shares = f"--expected-share control=9 --expected-share '{TREATMENT}=1'"
    result = run(f"--user user_id --watch-time watch_time {shares} --json")
    found = json.loads(result.stdout, parse_constant=pytest.fail)
    assert result.exit_code == 3
    assert not found["passed"]
    assert found["alarms"][0].startswith("SAMPLE RATIO MISMATCH")
    assert [arm["expected_share"] for arm in found["arms"]] == [0.9, 0.1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--user user_id", "--watch-time"),
        ("-c spec.toml --expected-share 0.5", "control=0.9"),
        ("-c spec.toml --expected-share control=half", "control=0.9"),
        ("-c spec.toml --pre logs.parquet", "in both"),
        ("-c spec.toml --pre pre.parquet -o pre.parquet", "one of the inputs"),
        ("-c spec.toml -o spec.toml", "one of the inputs"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        run(options)
