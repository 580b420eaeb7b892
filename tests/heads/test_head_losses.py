"""Each loss and decode, worked out again one row at a time with SciPy and plain loops."""

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import expit, huber, softmax
from sklearn.metrics import mean_tweedie_deviance

from watchtime import heads

ROWS = [(0.0, 12.0), (0.7, 40.0), (6.5, 0.0), (14.0, 13.0), (31.0, 90.0), (400.0, 21.0)]


def softplus(x):
    return np.logaddexp(0, x)


def bce(p, label):
    return -(label * np.log(p) + (1 - label) * np.log1p(-p))


def bins_of(head, seconds):
    """The head's edges, and the mean label of each bin."""
    edges, seconds = head.bins.edges[0].double().numpy(), seconds.double().numpy()
    index = np.digitize(seconds, edges, right=True)
    return edges, np.array([seconds[index == k].mean() for k in range(len(edges) + 1)])


def check(head, reference, tolerance=2e-4, **extra):
    """`reference(z, y, d)` gives one row's loss and decode from its outputs plus the starting bias."""
    for y, d in ROWS:
        out = torch.randn(1, head.width)
        loss, decoded = reference((out + head.start)[0].double().numpy(), y, d)
        assert head.loss(out, [y], [d], **extra).item() == pytest.approx(loss, rel=tolerance, abs=tolerance)
        assert head.decode(out, [d]).item() == pytest.approx(decoded, rel=tolerance, abs=tolerance)


@pytest.fixture
def scale(plays):
    seconds = plays[0].double().numpy()
    return np.minimum(seconds, np.quantile(seconds[seconds > 0], 0.99, method="inverted_cdf")).mean()


def test_vr(plays, scale):
    check(heads.VR().fit(*plays), lambda z, y, d: ((z[0] - y / scale) ** 2, max(z[0], 0) * scale))


@pytest.mark.parametrize(("form", "clicked"), [("all", None), ("clicks", [0]), ("clicks", [1])])
def test_wlr(plays, scale, form, clicked):
    def reference(z, y, d):
        p = expit(z[0])
        return y / scale * bce(p, 1) + (0 if clicked == [1] else bce(p, 0)), scale * p / (1 - p)

    check(heads.WLR(form=form).fit(*plays), reference, clicked=clicked)


@pytest.mark.parametrize("power", [1.2, 1.5])
def test_tweedie(plays, scale, power):
    def reference(z, y, d):
        return mean_tweedie_deviance([y / scale], np.exp(z), power=power), scale * np.exp(z[0])

    check(heads.Tweedie(power=power).fit(*plays), reference)


def test_d2q(plays):
    seconds, duration = plays[0].numpy(), plays[1].nan_to_num().numpy()

    def reference(z, y, d):
        peers = seconds[np.digitize(duration, [0, 30], right=True) == np.digitize(d, [0, 30], right=True)]
        p = expit(z[0])
        return (p - stats.percentileofscore(peers, y, "mean") / 100) ** 2, np.quantile(peers, p, method="inverted_cdf")

    check(heads.D2Q(groups=[30]).fit(*plays), reference, tolerance=0.01)


@pytest.mark.parametrize("form", ["affine", "exponential"])
def test_d2co(plays, scale, form):
    head = heads.D2Co(groups=[30], form=form).fit(*plays)
    warp, unwarp = (float, float)
    if form == "exponential":
        warp, unwarp = (lambda y: np.exp(-0.5 * y / scale)), (lambda w: np.log(w) * scale / -0.5)

    def reference(z, y, d):
        group = np.digitize(d, [0, 30], right=True)
        low, high = warp(head.lows[group].item()), warp((head.lows + head.spans)[group].item())
        p = expit(z[0])
        return bce(p, np.clip((warp(y) - low) / (high - low), 0, 1)), unwarp(low + p * (high - low))

    check(head, reference)


def test_tpm(plays, scale):
    head = heads.TPM(bins=4, std_weight=0.7, mse_weight=0.2).fit(*plays)
    edges, values = bins_of(head, plays[0])

    def reference(z, y, d):
        root, low, high = expit(z)
        leaves = [(1 - root) * (1 - low), (1 - root) * low, root * (1 - high), root * high]
        law = stats.rv_discrete(values=(values, leaves))
        likelihood = leaves[sum(y > edges)]
        return -np.log(likelihood) + 0.7 * law.std() / scale + 0.2 * ((law.mean() - y) / scale) ** 2, law.mean()

    check(head, reference)


def test_tpm_with_groups_is_one_tree_for_each(plays):
    seconds, duration = plays
    head = heads.TPM(bins=6, groups=[30], std_weight=0, mse_weight=0).fit(seconds, duration)
    for rows in (duration.isnan(), duration <= 30, duration > 30):
        alone = heads.TPM(bins=6, std_weight=0, mse_weight=0).fit(seconds[rows])
        out = torch.randn(int(rows.sum()), 5)
        torch.testing.assert_close(head.loss(out, seconds[rows], duration[rows]), alone.loss(out, seconds[rows]))
        torch.testing.assert_close(head.median(out, duration[rows]), alone.median(out))


def test_cread(plays, scale):
    head = heads.CREAD().fit(*plays)
    edges, _ = bins_of(head, plays[0])

    def reference(z, y, d):
        p = expit(z)
        restored = sum(p[m] * (edges[m] - (edges[m - 1] if m else 0)) for m in range(30))
        rises = sum(max(p[m + 1] - p[m], 0) for m in range(29))
        return (100 * bce(p, y > edges).sum() + huber(1, (restored - y) / scale) + 10 * rises) / 100, restored

    check(head, reference, tolerance=1e-5)


def test_egmn(plays, scale):
    def reference(z, y, d):
        weights, skip = softmax(z[:4]), softplus(z[4]) + 0.02
        laws = [stats.expon(scale=skip)]
        for center, spread in zip(skip + softplus(z[5:8]), softplus(z[8:]) + 0.02, strict=True):
            laws.append(stats.truncnorm(-center / spread, np.inf, center, spread))
        mean = weights @ [law.mean() for law in laws]
        likelihood = weights @ [law.pdf(y / scale) for law in laws]
        return -np.log(likelihood) - 0.1 * stats.entropy(weights) + 0.5 * abs(mean - y / scale), mean * scale

    check(heads.EGMN(gaussians=3, l1_weight=0.5).fit(*plays), reference)


def distance(p, target, form):
    pairs = [(p[:k].sum(), target[:k].sum()) for k in range(1, len(p))]
    return sum((mine - true) ** 2 if form == "squared" else bce(mine, true) for mine, true in pairs)


@pytest.mark.parametrize("form", ["squared", "bce"])
def test_emd(plays, form):
    head = heads.EMD(form=form).fit(*plays)
    edges, values = bins_of(head, plays[0])
    check(head, lambda z, y, d: (distance(softmax(z), np.eye(32)[sum(y > edges)], form), softmax(z) @ values))


@pytest.mark.parametrize(
    ("kernel", "law", "weight", "form"),
    [
        ("gaussian", stats.norm, 0, "squared"),
        ("laplace", stats.laplace, 2, "squared"),
        ("gaussian", stats.norm, 1, "bce"),
    ],
)
def test_distill_softmax(plays, kernel, law, weight, form):
    head = heads.DistillSoftmax(kernel=kernel, emd_weight=weight, emd_form=form).fit(*plays)
    edges, values = bins_of(head, plays[0])

    def reference(z, y, d):
        p, target = softmax(z), np.eye(32)[0]
        if y > 0:
            target = np.append(0, np.diff(law.cdf([-np.inf, *edges[1:], np.inf], y, 1.5 * np.sqrt(y))))
        return -target @ np.log(p) + weight * distance(p, target, form), p @ values

    check(head, reference)


def test_cwm(plays):
    def probit(y):
        return stats.norm.ppf(np.exp(-40 / (y + 1)))

    def reference(z, y, d):
        law = stats.norm(z[0], 2)
        loss = -law.logsf(probit(d)) if y >= d > 0 else law.logpdf(z[0]) - law.logpdf(probit(y))
        return loss, np.clip(-40 / stats.norm.logcdf(z[0]) - 1, 0, d or np.inf)

    check(heads.CWM().fit(*plays), reference)


@pytest.mark.parametrize("level", [None, 0.7])
def test_cqe(plays, scale, level):
    def reference(z, y, d):
        quantiles, target = softplus(z).cumsum() - 0.005, y / scale or -0.005
        pinball = [max(k / 10 * (target - q), (k / 10 - 1) * (target - q)) for k, q in enumerate(quantiles, 1)]
        seconds = quantiles.clip(0) * scale
        return np.mean(pinball), seconds[6] if level else seconds.mean()

    check(heads.CQE(quantiles=9, level=level).fit(*plays), reference)


def test_ziln(plays, scale):
    def reference(z, y, d):
        p, law = expit(z[0]), stats.lognorm(softplus(z[2]) + 0.01, scale=np.exp(z[1]))
        loss = bce(p, y > 0) - (law.logpdf(y / scale) if y else 0)
        return loss, min(p * law.mean() * scale, 10 * plays[0].max().item())

    check(heads.ZILN().fit(*plays), reference)


@pytest.mark.parametrize("terms", [True, False])
def test_hazard(plays, scale, terms):
    head = heads.Hazard(duration_terms=terms).fit(*plays)
    edges, values = bins_of(head, plays[0])
    own_bin = np.searchsorted(edges, plays[0].numpy())
    ranks = np.bincount(own_bin, (stats.rankdata(plays[0]) - 0.5) / len(own_bin)) / np.bincount(own_bin)

    def reference(z, y, d):
        alive, squared_error, masses = 1.0, 0.0, []
        for k, edge in enumerate(edges):
            zone = sum(edge / d >= cut for cut in (0.5, 0.8, 1, 1.15, 1.4, 2, 3)) if d else 8
            goes_on = expit(z[k] + (z[len(edges) + zone] if terms else 0))
            masses.append(alive * (1 - goes_on))
            alive *= goes_on
            squared_error += np.sqrt((values[k + 1] - values[k]) / scale) * (alive - (y > edge)) ** 2
        masses.append(alive)
        rank_error = masses @ ranks - ranks[sum(y > edges)]
        return squared_error + 8 * rank_error**2 - 0.3 * np.log(masses[sum(y > edges)]), masses @ values

    check(head, reference)
