"""Saving a run part-way: at intervals, and on Ctrl-C."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from safetensors.torch import load, save
from torch import Tensor

from watchtime.atomic import new_file
from watchtime.progress import logger
from watchtime.training.run import Run

SECONDS_BETWEEN_SAVES = 60.0


class Checkpoint:
    """Keeps `state`, tensors that training changes in place, in the run's checkpoint file."""

    def __init__(self, run: Run, state: dict[str, Tensor]) -> None:
        self._path, self._team, self._state = run.checkpoint, run.team, state
        self._saved_at = time.monotonic()
        self._interrupted = False

    def restore(self) -> bool:
        """Load the state that an earlier run of the same job left, if there is one."""
        if self._path is None:
            return False
        # Only the first worker writes, and the others may be on machines that cannot see its disk.
        saved = self._team.gather(self._path.read_bytes() if self._team.rank == 0 and self._path.exists() else None)[0]
        if saved is not None:
            for name, values in load(saved).items():
                self._state[name].copy_(values)
        return saved is not None

    def save(self) -> None:
        """Write the state now."""
        if self._path is not None and self._team.rank == 0:
            with new_file(self._path) as draft:
                draft.write_bytes(save(self._state))
        self._saved_at = time.monotonic()

    def between_steps(self) -> None:
        """Save if it is time to, and stop if Ctrl-C was pressed during the step."""
        if self._interrupted or time.monotonic() - self._saved_at > SECONDS_BETWEEN_SAVES:
            self.save()
        if self._interrupted:
            logger.warning("Stopped. A checkpoint is saved: run the same job again to resume.")
            raise KeyboardInterrupt

    @contextmanager
    def deferring_interrupts(self) -> Iterator[None]:
        """Hold Ctrl-C until the step is over, when the state is consistent."""
        if self._path is None or threading.current_thread() is not threading.main_thread():
            yield
            return
        earlier = signal.signal(signal.SIGINT, lambda *_: setattr(self, "_interrupted", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, earlier)
        if self._interrupted:
            self.between_steps()
