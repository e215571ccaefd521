"""Finding a public data file: in the folder `PALTER_DATA`, or else in a download cache."""

import os
import tomllib
from importlib import resources
from pathlib import Path

from palter._core.errors import FileError

HOST = "https://raw.githubusercontent.com"
#: Each data set's `repository`, its pinned `commit`, and the SHA-256 of each of its `files`.
DOWNLOADS = tomllib.loads(resources.files(__package__).joinpath("downloads.toml").read_text())


def fetch(name: str, file: str) -> Path:
    """Where a file of a data set is, once it has been checked against its checksum."""
    import pooch

    source = DOWNLOADS[name]
    url, sha256 = f"{HOST}/{source['repository']}/{source['commit']}/{file}", source["files"][file]
    by_hand = f"Save {url} as {name}/{file} in a folder, and set PALTER_DATA to that."
    if folder := os.environ.get("PALTER_DATA"):
        path = Path(folder).expanduser() / name / file
        if not path.is_file():
            raise FileError(f"{path} does not exist. {by_hand} Or unset it, to download.")
        if pooch.file_hash(str(path)) != sha256:
            raise FileError(f"{path} does not match its checksum. {by_hand}")
        return path
    try:
        return Path(pooch.retrieve(url, sha256, Path(file).name, pooch.os_cache("palter") / name))
    except (OSError, ValueError) as error:
        raise FileError(f"Cannot download the {name} data: {error} {by_hand}") from None
