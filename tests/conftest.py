import os

# The suite runs two workers on small data, where threads only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import sys
from typing import NamedTuple

import pytest
from hypothesis import settings

import watchtime as wt
from watchtime.datasets.simulation import SPEC

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def spec():
    return SPEC


@pytest.fixture(scope="session")
def _simulated():
    return wt.simulate(12_000, seed=1)


@pytest.fixture(scope="session")
def logs(_simulated):
    """8,000 simulated impressions."""
    return _simulated[:8_000]


@pytest.fixture(scope="session")
def later_logs(_simulated):
    """The 4,000 impressions that follow `logs`."""
    return _simulated.filter(_simulated["time_ms"] > _simulated["time_ms"][7_999])


@pytest.fixture(scope="session")
def corrector(spec, logs):
    """The default corrector, for the mean."""
    return wt.Corrector(spec, target="mean").fit(logs)


@pytest.fixture(scope="session")
def saved_corrector(corrector, tmp_path_factory):
    """That corrector's folder. Copy it before changing it."""
    corrector.save(folder := tmp_path_factory.mktemp("saved") / "model")
    return folder


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def watchtime(monkeypatch, capsys):
    """Runs the command in this process, which spares each test the import of torch."""
    from watchtime.cli.app import main
    from watchtime.progress import logger

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["watchtime", *map(str, arguments)])
        for name, value in {"handlers": [], "level": logger.level, "propagate": logger.propagate}.items():
            monkeypatch.setattr(logger, name, value)
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
