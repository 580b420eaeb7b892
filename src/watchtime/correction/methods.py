"""The table of correctors."""

from watchtime.correction.constant import Constant
from watchtime.correction.dadf import Dadf
from watchtime.correction.distribution import DistributionCorrector
from watchtime.correction.isotonic import Isotonic
from watchtime.correction.log_ratio import LogRatio
from watchtime.correction.method import Method
from watchtime.correction.transun import TranSun

METHODS: dict[str, type[Method]] = {
    "distribution": DistributionCorrector,
    "dadf": Dadf,
    "transun": TranSun,
    "log-ratio": LogRatio,
    "isotonic": Isotonic,
    "constant": Constant,
}
