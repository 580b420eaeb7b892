"""A saved model is a folder of hashed files. Nothing in it is ever run as code."""

import hashlib
import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import polars as pl
from pydantic import ValidationError

from watchtime.atomic import check_folder_target, new_folder
from watchtime.errors import InputError
from watchtime.scoring.manifest import FORMAT_VERSION, Manifest

MANIFEST, GRAPH, WEIGHTS, REPORT = "manifest.json", "model.onnx", "weights.safetensors", "report.html"
_CHECKSUM = "checksum"
_REMEDY = "Copy the whole folder again, or fit the model again."


@dataclass(frozen=True)
class ModelFolder:
    """A model's manifest and the bytes of its other files."""

    manifest: Manifest
    files: Mapping[str, bytes]

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read a folder, refusing one that is incomplete, altered or from a newer format."""
        path = Path(path).expanduser()
        while True:
            manifest = _read_manifest(path)
            try:
                return cls(manifest, {name: _read_file(path, name, digest) for name, digest in manifest.files.items()})
            except InputError:
                if _read_manifest(path).files == manifest.files:  # or else a new fit replaced it while it was read
                    raise

    def write(self, path: str | Path) -> None:
        """Write the folder whole or not at all, replacing nothing but an earlier model."""
        path = Path(path).expanduser()
        check_model_target(path)
        hashes = {name: _digest(content) for name, content in self.files.items()}
        fields = json.loads(self.manifest.model_copy(update={"files": hashes}).model_dump_json())
        with new_folder(path) as draft:
            for name, content in self.files.items():
                (draft / name).write_bytes(content)
            text = json.dumps(fields | {_CHECKSUM: _checksum(fields)}, indent=1, ensure_ascii=False)
            (draft / MANIFEST).write_text(text + "\n", encoding="utf-8")

    def table(self, name: str) -> pl.DataFrame:
        """One of the model's Parquet tables."""
        return pl.read_parquet(io.BytesIO(self.files[name]))


def table_bytes(table: pl.DataFrame) -> bytes:
    """A table as the content of a model's file."""
    table.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def check_model_target(path: Path) -> None:
    """Refuse a destination that holds anything but a model. Call it before long work, to fail early."""
    try:
        listed = json.loads((path / MANIFEST).read_bytes())
        own = list(listed["files"]) if "format_version" in listed and _CHECKSUM in listed else None
    except (OSError, ValueError, KeyError, TypeError):
        own = None
    check_folder_target(path, own or (), marker="" if own is None else MANIFEST)


def _read_file(path: Path, name: str, digest: str) -> bytes:
    if Path(name).name != name or not (path / name).is_file():
        raise InputError(f"The model {path} lacks its file {name}. {_REMEDY}")
    content = _read(path / name)
    if _digest(content) != digest:
        raise InputError(f"{path / name} does not match its hash: it was cut short or altered. {_REMEDY}")
    return content


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Give the folder that fitting wrote.") from None


def _read_manifest(path: Path) -> Manifest:
    if not (path / MANIFEST).is_file():
        raise InputError(f"{path} is not a saved model: it has no {MANIFEST}. Give the folder that fitting wrote.")
    content = _read(path / MANIFEST)
    try:
        fields = json.loads(content)
        version = int(fields["format_version"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path / MANIFEST} is not a whole model manifest. {_REMEDY}") from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"The model {path} has format version {version}, and this watchtime reads up to {FORMAT_VERSION}. "
            "Upgrade watchtime."
        )
    if fields.pop(_CHECKSUM, None) != _checksum(fields):
        raise InputError(f"{path / MANIFEST} does not match its own hash: it was altered. {_REMEDY}")
    try:
        return Manifest.model_validate(fields)
    except ValidationError:
        raise InputError(f"{path / MANIFEST} is not one that this watchtime can read. Upgrade watchtime.") from None


def _checksum(fields: dict[str, Any]) -> str:
    return _digest(json.dumps(fields, sort_keys=True).encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
