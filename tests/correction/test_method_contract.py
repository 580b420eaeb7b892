"""What every corrector must do. A new entry in METHODS is covered with no further work."""

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest

import watchtime as wt
from watchtime.correction.methods import METHODS

CLIP = (0.2, 3.0)


@pytest.fixture(scope="module", params=METHODS)
def model(request, spec, logs):
    return wt.Corrector(spec, request.param, clip=CLIP, epochs=2).fit(logs[:3_000])


def test_hostile_but_valid_rows_score_inside_the_clip(model, later_logs):
    rows = later_logs[:6].with_columns(
        base=pl.Series([1e-30, 1e30, 10, 10, 10, 10]),
        duration=pl.Series([0, None, 1e-9, 1e30, float("inf"), -5], dtype=pl.Float64),
        author_followers=pl.Series([float("nan"), float("-inf"), 1e38, -1e38, None, 0]),
        logit_click=pl.Series([float("inf"), None, float("nan"), -1e9, 0, 0]),
        user_id=pl.Series([None, -1, 2**62, 0, 1, 2]),
        topic=pl.Series([None, "", "never seen", "观看", "a", "b"]),
    )
    multiplier = model.predict(rows)["multiplier"].to_numpy()
    assert ((multiplier >= np.float32(CLIP[0])) & (multiplier <= CLIP[1])).all()


def test_a_row_scores_the_same_alone_and_no_rows_score_too(model, later_logs):
    together = model.predict(later_logs[:2_500])["corrected"]
    for row in (0, 2_499):
        assert model.predict(later_logs[row])["corrected"].item() == pytest.approx(together[row], rel=1e-4)
    assert model.predict(later_logs[:0]).columns == [*later_logs.columns, "corrected", "multiplier"]


def test_strength_is_a_power_of_the_multiplier(model, later_logs):
    rows = later_logs[:200].with_columns(pl.col("base").cast(pl.Float64) * 1.0000001)
    assert model.predict(rows, strength=0)["corrected"].equals(rows["base"], check_dtypes=True)
    full, half = (model.predict(rows, strength=strength)["multiplier"] for strength in (1, 0.5))
    np.testing.assert_allclose(half, np.sqrt(full), rtol=1e-5)


def test_the_saved_graph_is_valid_onnx_and_the_whole_model(model, later_logs, tmp_path):
    model.save(tmp_path / "model")
    onnx.checker.check_model(tmp_path / "model" / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "model" / "model.onnx")
    types = {"tensor(int64)": pl.Int64, "tensor(string)": pl.String, "tensor(float)": pl.Float32}
    rows = later_logs[:300]
    feeds = {each.name: rows[each.name].cast(types[each.type]).to_numpy() for each in session.get_inputs()}
    expected = model.predict(rows)
    assert wt.load(tmp_path / "model").predict(rows).equals(expected)
    np.testing.assert_allclose(session.run(["corrected"], feeds)[0], expected["corrected"], rtol=1e-6)
    for off in (np.array(0, np.float32), np.zeros(1, np.float32)):
        np.testing.assert_array_equal(session.run(["corrected"], feeds | {"strength": off})[0], feeds["base"])


def test_the_same_seed_gives_the_same_files(model, spec, logs):
    again = wt.Corrector(spec, model.method, clip=CLIP, epochs=2).fit(logs[:3_000])
    assert again.manifest == model.manifest
    assert all(model.folder.files[name] == content for name, content in again.folder.files.items())


@pytest.mark.parametrize("method", METHODS)
def test_a_base_three_times_too_high_is_brought_down(method):
    rng = np.random.default_rng(0)
    truth = rng.uniform(5, 50, 1_500)
    logs = pl.DataFrame({"y": truth * rng.lognormal(0, 0.1, len(truth)), "base": 3 * truth})
    model = wt.Corrector(wt.Spec(watch_time="y", prediction="base"), method, epochs=4, refit=False).fit(logs)
    assert np.median(np.abs(model.predict(logs)["corrected"].to_numpy() / truth - 1)) < 0.08
    assert model.review.verdict.decision == "retune first"


@pytest.mark.parametrize(("method", "target"), [("dadf", "mean"), ("log-ratio", "rank"), ("transun", "median")])
def test_a_target_that_the_method_cannot_meet_is_refused(spec, method, target):
    with pytest.raises(wt.InputError, match=f"cannot meet the target {target}"):
        wt.Corrector(spec, method, target)


def test_a_misspelt_method_or_setting_gets_the_nearest_name(spec):
    with pytest.raises(wt.InputError, match="Did you mean 'dadf'"):
        wt.Corrector(spec, "dafd")
    with pytest.raises(wt.InputError, match="Did you mean 'segments'"):
        wt.Corrector(spec, "dadf", segmnts=3)
