"""Outputs are written beside their destination and renamed into place, so none is ever half there."""

import ctypes
import errno
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from watchtime.errors import InputError

_CURRENT_FOLDER, _EXCHANGE = -100, 2  # AT_FDCWD and RENAME_EXCHANGE of renameat2(2)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_file_target(target: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a file that cannot be written, or that would replace a folder or one of the command's own inputs."""
    _check_writable(target)
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is a folder or a device. Give the name of a file to write.")
    if target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
        raise InputError(f"{target} is one of the inputs, and would be overwritten. Choose another output name.")


def check_folder_target(target: Path, replaceable: Iterable[str], marker: str) -> None:
    """Refuse to replace a folder unless it is empty, or holds `marker` and only files that we write."""
    _check_writable(target)
    if not target.exists():
        return
    if not target.is_dir():
        raise InputError(f"{target} is a file, and the output is a folder. Choose another output name.")
    found = {path.name for path in target.iterdir()}
    if foreign := sorted(found - {*replaceable, marker} if marker in found else found):
        raise InputError(
            f"{target} holds {foreign[0]!r}, which this command did not write and would delete. "
            "Choose another output folder, or move that away."
        )
    if target.resolve().is_mount():
        raise InputError(f"{target} is a mount point, which cannot be replaced. Name a folder inside it.")


@contextmanager
def new_file(target: Path) -> Iterator[Path]:
    """Yield a path to write. It becomes `target` only if the block finishes."""
    check_file_target(target)
    with _draft_of(target) as draft:
        yield draft
        _flush(draft)
        draft.replace(target.resolve())


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder to fill. It replaces `target` only if the block finishes."""
    with _draft_of(target) as draft:
        draft.mkdir()
        yield draft
        for path in draft.rglob("*"):
            _flush(path)
        try:
            draft.rename(target.resolve())
        except OSError:
            _exchange(draft, target.resolve())


@contextmanager
def needing_room(place: Path, remedy: str = "Free some space, or write elsewhere.") -> Iterator[None]:
    """Say which place ran out of room: the system's own error names none."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OSError(f"Cannot write {place}: {error.strerror}. {remedy}") from None


def _check_writable(target: Path) -> None:
    """Try it, since permissions tell only part of the story."""
    place = Path(os.path.realpath(target))
    try:
        nearest = next(path for path in (place, *place.parents) if path.exists())
        TemporaryDirectory(prefix=".watchtime-", dir=place.parent if nearest == place else nearest).cleanup()
    except OSError as error:
        failure = OSError if error.errno in _NO_ROOM else InputError
        raise failure(f"Cannot write {target}: {error.strerror}. Choose another place for the output.") from None


@contextmanager
def _draft_of(target: Path) -> Iterator[Path]:
    place = target.resolve()
    with needing_room(target):
        place.parent.mkdir(parents=True, exist_ok=True)
        # What a killed process leaves is hidden, and has no name that a search for finished outputs would match.
        with TemporaryDirectory(prefix=f".{place.name[:50]}.unfinished-", dir=place.parent) as scratch:
            yield Path(scratch) / "unfinished"


def _flush(path: Path) -> None:
    if path.is_file():
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def _exchange(draft: Path, target: Path) -> None:
    """Swap two folders: in one step where the system can, so that `target` is whole at every instant."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if swap is None or swap(_CURRENT_FOLDER, bytes(draft), _CURRENT_FOLDER, bytes(target), _EXCHANGE) != 0:
        earlier = target.rename(draft.with_name(f"{draft.name}.earlier"))
        try:
            draft.rename(target)
        except OSError:
            earlier.rename(target)
            raise
