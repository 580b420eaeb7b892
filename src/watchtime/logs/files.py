"""Finding the files that a LOGS argument means: files, globs, folders and Hive partitions."""

import glob
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from watchtime.errors import InputError
from watchtime.progress import logger

_TABLE_SUFFIXES = {".parquet", ".pq", ".csv", ".tsv"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

Partitions = dict[str, str | None]


def find_files(patterns: Iterable[str | Path]) -> dict[Path, Partitions]:
    """Each file once, in order, with the `key=value` folders that lie between it and the name that was given."""
    found: dict[Path, tuple[Path, Partitions]] = {}
    for pattern in patterns:
        given = Path(pattern).expanduser()
        if given.is_file():
            found.setdefault(given.resolve(), (given, {}))
            continue
        root, matches = _expand(given)
        tables = [path for path in matches if _is_table(path, root)]
        if not tables:
            raise InputError(f"{pattern}: no Parquet or CSV file is there. Check the path.")
        for path in tables:
            folders = [name.partition("=") for name in path.relative_to(root).parts[:-1] if "=" in name]
            partitions = {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, _, value in folders}
            found.setdefault(path.resolve(), (path, partitions))
    return dict(found.values())


def is_parquet(path: Path) -> bool:
    """Whether a file is named or marked as Parquet. Hive writes it with no suffix."""
    with path.open("rb") as file:
        return path.suffix.lower() in (".parquet", ".pq") or file.read(4) == b"PAR1"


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
