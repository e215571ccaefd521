"""Finding a public data file: in the folder `PALTER_DATA`, or else in a download cache."""

import os
from dataclasses import dataclass
from pathlib import Path

from palter._core.errors import FileError

HOST = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Source:
    """A file at a pinned commit of a GitHub repository, with its SHA-256."""

    name: str
    repository: str
    commit: str
    path: str
    sha256: str

    def fetch(self) -> Path:
        import pooch

        url = f"{HOST}/{self.repository}/{self.commit}/{self.path}"
        by_hand = f"Save {url} as {self.name}/{self.path} in a folder, and set PALTER_DATA to that."
        if folder := os.environ.get("PALTER_DATA"):
            path = Path(folder).expanduser() / self.name / self.path
            if not path.is_file():
                raise FileError(f"{path} does not exist. {by_hand} Or unset it, to download.")
            if pooch.file_hash(str(path)) != self.sha256:
                raise FileError(f"{path} does not match its checksum. {by_hand}")
            return path
        try:
            cache = pooch.os_cache("palter") / self.name
            return Path(pooch.retrieve(url, self.sha256, Path(self.path).name, cache))
        except (OSError, ValueError) as error:
            raise FileError(f"Cannot download the {self.name} data: {error} {by_hand}") from None
