import numpy as np
import pytest
import torch
from scipy import special

from watchtime.correction.box_cox import box_cox, log_inverse_box_cox

LAMBDAS = [-1.0, -0.5, -1e-3, -1e-5, 0.0, 1e-5, 9e-4, 0.1, 1.0]
RATIOS = np.geomspace(0.001, 100, 23)


@pytest.mark.parametrize("lam", LAMBDAS)
def test_the_transform_and_its_inverse_match_scipy(lam):
    z = special.boxcox(RATIOS, lam)
    lams = torch.full((len(RATIOS),), lam, dtype=torch.float64)
    np.testing.assert_allclose(box_cox(torch.tensor(RATIOS), lams), z, rtol=1e-4, atol=1e-9)
    np.testing.assert_allclose(log_inverse_box_cox(torch.tensor(z), lams).exp(), special.inv_boxcox(z, lam), rtol=1e-3)


@pytest.mark.parametrize("lam", LAMBDAS)
def test_the_inverse_is_finite_and_monotone_beyond_its_range(lam):
    # At lambda -0.5 nothing maps above z = 2.
    z = torch.linspace(-8, 8, 161, requires_grad=True)
    lams = torch.full_like(z, lam, requires_grad=True)
    log_ratio = log_inverse_box_cox(z, lams)
    assert log_ratio.isfinite().all()
    assert (log_ratio.diff() >= 0).all()
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(log_ratio.sum(), (z, lams)))


def test_lambda_has_its_true_gradient_at_exactly_zero():
    ratios, lam = torch.tensor(RATIOS), torch.zeros(len(RATIOS), dtype=torch.float64, requires_grad=True)
    (gradient,) = torch.autograd.grad(box_cox(ratios, lam).sum(), lam)
    by_differences = (special.boxcox(RATIOS, 1e-5) - special.boxcox(RATIOS, -1e-5)) / 2e-5
    np.testing.assert_allclose(gradient, by_differences, rtol=1e-5, atol=1e-8)
