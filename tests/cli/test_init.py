import polars as pl
import pytest

import watchtime as wt


@pytest.fixture
def init(watchtime, tmp_path):
    """The spec that `init` drafts for a table saved as CSV, after checking that it fits."""

    def run(table):
        table.write_csv(tmp_path / "logs.csv")
        assert watchtime("init", tmp_path / "logs.csv", "-o", tmp_path / "spec.toml").status == 0
        spec = wt.Spec.from_toml(tmp_path / "spec.toml")
        assert wt.Corrector(spec, "constant", refit=False).fit(tmp_path / "logs.csv").manifest.audit.kept == len(table)
        return spec

    return run


def test_simulated_logs_get_the_simulators_own_spec(init, logs, spec):
    assert init(logs[:2_000]).roles == spec.roles


def test_nothing_known_afterwards_becomes_an_input(init, logs, tmp_path):
    table = logs[:1_000].select(
        "user_id",
        "time_ms",
        quality_score=pl.col("logit_like").exp(),
        pred_click=1 / (1 + (-pl.col("logit_click")).exp()),
        pred_watch_ms=pl.col("base") * 1_000,
        play_time_ms=(pl.col("watch_time") * 1_000).cast(int),
        duration_ms=(pl.col("duration") * 1_000).cast(int),
        is_profile_enter="is_like",
        profile_stay_time=pl.col("is_like") * 900,
        x17=pl.col("watch_time") / pl.col("duration"),
        hidden=pl.format("[{}, {}]", "logit_click", "logit_like"),
        tags=pl.format("[{}, {}]", "tab", "hour"),
    )
    spec = init(table)
    assert spec.roles == {
        "play_time_ms": "watch_time",
        "pred_watch_ms": "prediction",
        "duration_ms": "duration",
        "time_ms": "time",
        "user_id": "user",
        "tags": "categorical",
        "quality_score": "numeric",
        "hidden": "vectors",
        "is_profile_enter": "outcomes",
    }
    assert set(spec.units.model_dump().values()) == {"ms"}
    assert "'x17': a leak" in (tmp_path / "spec.toml").read_text(encoding="utf-8")


def test_a_partition_column_is_seen_to_vary(watchtime, logs, tmp_path):
    logs[:2_000].write_parquet(tmp_path, partition_by="device")
    assert '"device"' in watchtime("init", tmp_path).out


def test_a_role_that_is_not_found_is_said_and_a_spec_is_never_overwritten(watchtime, tmp_path):
    (tmp_path / "logs.csv").write_text("a,b\n1,2\n3,4\n")
    arguments = ("init", tmp_path / "logs.csv", "-o", tmp_path / "spec.toml")
    assert "No column looks like the watch_time" in watchtime(*arguments).err
    assert watchtime(*arguments).status == 2
