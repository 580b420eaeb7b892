"""Watch-time heads: each is a label transform, a loss and a decoder around any network."""

from watchtime.heads.base import DistributionHead, Head
from watchtime.heads.cqe import CQE
from watchtime.heads.cread import CREAD
from watchtime.heads.cwm import CWM
from watchtime.heads.d2co import D2Co
from watchtime.heads.d2q import D2Q
from watchtime.heads.distill_softmax import DistillSoftmax
from watchtime.heads.distribution import Distribution
from watchtime.heads.duration_groups import DurationGroups
from watchtime.heads.egmn import EGMN
from watchtime.heads.emd import EMD
from watchtime.heads.hazard import Hazard
from watchtime.heads.tpm import TPM
from watchtime.heads.tweedie import Tweedie
from watchtime.heads.vr import VR
from watchtime.heads.wlr import WLR
from watchtime.heads.ziln import ZILN

HEADS: dict[str, type[Head]] = {
    "hazard": Hazard,
    "vr": VR,
    "wlr": WLR,
    "d2q": D2Q,
    "tpm": TPM,
    "cread": CREAD,
    "d2co": D2Co,
    "egmn": EGMN,
    "emd": EMD,
    "distill-softmax": DistillSoftmax,
    "cwm": CWM,
    "cqe": CQE,
    "ziln": ZILN,
    "tweedie": Tweedie,
}

__all__ = [
    "CQE",
    "CREAD",
    "CWM",
    "D2Q",
    "EGMN",
    "EMD",
    "HEADS",
    "TPM",
    "VR",
    "WLR",
    "ZILN",
    "D2Co",
    "DistillSoftmax",
    "Distribution",
    "DistributionHead",
    "DurationGroups",
    "Hazard",
    "Head",
    "Tweedie",
]
