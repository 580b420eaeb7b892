"""Finding the files that a LOGS argument means: files, globs, folders and Hive partitions."""

import glob
import os
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from watchtime.errors import InputError
from watchtime.progress import logger

_TABLE_SUFFIXES = {".parquet", ".pq", ".csv", ".tsv"}
_TABLE_LOGS = ("_delta_log", ".hoodie")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

Partitions = dict[str, str | None]


def find_files(patterns: Iterable[str | os.PathLike[str]]) -> dict[Path, Partitions]:
    """Each file once, in order, with the `key=value` folders that it lies in. A lone file stands for itself."""
    names = [_local(os.fspath(pattern)) for pattern in patterns]
    found: dict[Path, tuple[Path, Partitions]] = {}
    try:
        if len(names) == 1 and names[0].is_file():
            return {names[0]: {}}
        for given in names:
            root, tables = _tables(given)
            for path in tables:
                found.setdefault(path.resolve(), (path, _partitions(path, root)))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from None
    return dict(found.values())


def is_parquet(path: Path) -> bool:
    """Whether a file is named or marked as Parquet. Hive writes it with no suffix."""
    with path.open("rb") as file:
        return path.suffix.lower() in (".parquet", ".pq") or file.read(4) == b"PAR1"


def _local(name: str) -> Path:
    if not name or "://" in name:
        raise InputError(f"{name!r} is not a path on this machine. Copy or mount the logs here, and give that path.")
    return Path(name).expanduser()


def _tables(given: Path) -> tuple[Path, list[Path]]:
    if given.is_file():  # a shell expands `logs/*` to the marker files too
        return given.parent, [] if given.name.startswith("_") and not given.suffix else [given]
    if given.exists() and not given.is_dir():
        raise InputError(f"{given} is a pipe or a device, and logs are read more than once. Save them to a file.")
    root, matches = _expand(given)
    if any((root / name).is_dir() for name in _TABLE_LOGS):
        raise InputError(f"{root} is a Delta or Hudi table, whose files include deleted rows. Export it as Parquet.")
    tables = [path for path in matches if _is_table(path, root)]
    if not tables:
        raise InputError(f"{given}: no Parquet or CSV file is there. Check the path.")
    return root, tables


def _partitions(path: Path, root: Path) -> Partitions:
    above = list(takewhile(lambda name: "=" in name, reversed(root.absolute().parts)))
    folders = [name.partition("=") for name in (*above[::-1], *path.relative_to(root).parts[:-1]) if "=" in name]
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, _, value in folders}


def _expand(given: Path) -> tuple[Path, list[Path]]:
    root = next(folder for folder in (given, *given.parents) if folder.is_dir())
    matches = [root] if root == given else sorted(root.glob(str(given.relative_to(root))))
    if not matches and not glob.has_magic(str(given)):
        raise InputError(f"{given} does not exist. Check the path.")
    inside = (path for match in matches for path in (sorted(match.rglob("*")) if match.is_dir() else [match]))
    return root, [path for path in inside if path.is_file()]


def _is_table(path: Path, root: Path) -> bool:
    hidden = any(name.startswith((".", "_")) and "=" not in name for name in path.relative_to(root).parts)
    if hidden or path.stat().st_size == 0:
        return False
    if _TABLE_SUFFIXES & {suffix.lower() for suffix in path.suffixes[-2:]} or is_parquet(path):
        return True
    if path.suffix != ".toml":
        logger.warning("Skipped %s: it is not named as Parquet or CSV.", path)
    return False
