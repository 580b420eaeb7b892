"""Opening a saved model of any kind."""

from pathlib import Path

from watchtime.estimators.model import Model
from watchtime.scoring.folder import ModelFolder


def load(path: str | Path) -> Model:
    """Open a model's folder, after checking its hashes. This imports no torch, and runs no code from the folder."""
    return Model(ModelFolder.read(path))
