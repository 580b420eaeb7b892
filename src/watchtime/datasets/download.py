"""Fetch a data set's archive once, and keep it unpacked in a cache."""

import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pooch

from watchtime.atomic import new_folder

_BY_HAND = "Try again, or download and unpack it yourself and name that folder with --from."


@dataclass(frozen=True)
class Archive:
    """A .zip or .tar.gz file on the web, with its `checksum` (such as "md5:...") if its makers publish one."""

    url: str
    checksum: str | None = None

    def unpacked(self, cache: Path | None = None) -> Path:
        """The folder of its files, under `cache` or else the user's cache folder. Only the first call downloads."""
        name = self.url.rpartition("/")[2]
        folder = (cache or Path(pooch.os_cache("watchtime"))) / f"{name}.unpacked"
        if folder.exists():
            return folder
        try:
            file = pooch.retrieve(self.url, self.checksum, fname=name, path=folder.parent)
        except ValueError:
            raise OSError(f"{self.url} arrived without its published checksum, {self.checksum}. {_BY_HAND}") from None
        except OSError as error:
            raise OSError(f"Cannot download {self.url}: {error}. {_BY_HAND}") from None
        unpacker = pooch.Unzip if name.endswith(".zip") else pooch.Untar
        try:
            # Left to itself, pooch would take a half-unpacked folder for a whole one on the next run.
            with new_folder(folder) as draft:
                unpacker(extract_dir=str(draft))(file, "download", None)
        except (zipfile.BadZipFile, tarfile.TarError) as error:
            Path(file).unlink()
            raise OSError(f"{self.url} arrived damaged: {error}. {_BY_HAND}") from None
        return folder
