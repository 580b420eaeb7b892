import numpy as np
import polars as pl
import pytest
from sklearn.isotonic import IsotonicRegression

import watchtime as wt

SPEC = wt.Spec(watch_time="y", prediction="base")


@pytest.fixture(scope="module")
def skewed():
    rng = np.random.default_rng(0)
    base = rng.uniform(2, 40, 20_000)
    return pl.DataFrame({"y": rng.exponential(2 + base**2 / 30), "base": base, "w": rng.integers(1, 4, len(base))})


def multiplier(model, logs):
    return model.predict(logs)["multiplier"].to_numpy()


def test_the_median_constant_has_the_lowest_weighted_mae(skewed):
    spec = SPEC.model_copy(update={"weight": "w"})
    found = multiplier(wt.Corrector(spec, "constant", "median").fit(skewed), skewed)[0]
    y, base, weight = skewed.to_numpy().T
    grid = np.linspace(0.3, 1.2, 901)
    assert found == pytest.approx(grid[np.argmin([weight @ np.abs(y - c * base) for c in grid])], abs=2e-3)


def test_auto_keeps_a_base_on_its_own_scale(skewed):
    y, base, _ = skewed.to_numpy().T
    for scale, target in ((y.sum() / base.sum(), "mean"), (np.median(y / base), "median")):
        logs = skewed.with_columns(pl.col("base") * scale)
        assert wt.Corrector(SPEC, "constant").fit(logs).manifest.estimates == target


def test_isotonic_follows_scikit_learn_and_keeps_the_order(skewed):
    corrected = wt.Corrector(SPEC, "isotonic").fit(skewed).predict(skewed.sort("base"))["corrected"].to_numpy()
    y, base, _ = skewed.sort("base").to_numpy().T
    reference = IsotonicRegression().fit_transform(base, y)
    assert np.mean(np.abs(corrected / reference - 1)) < 0.03
    assert (np.diff(corrected[::20]) > 0).all()


def test_transun_is_unbiased_for_the_mean_where_log_ratio_is_not(skewed):
    totals = {
        method: wt.Corrector(SPEC, method, refit=False).fit(skewed).predict(skewed)["corrected"].sum()
        / skewed["y"].sum()
        for method in ("transun", "log-ratio")
    }
    assert totals["transun"] == pytest.approx(1, abs=0.04)
    assert totals["log-ratio"] == pytest.approx(np.exp(-np.euler_gamma), abs=0.07)  # an exponential's geometric mean
