"""Importing the optional extras."""

import importlib
from typing import Any

from palter._core.errors import MissingExtraError


def require(module: str, purpose: str, package: str | None = None) -> Any:
    """A module that may not be installed. `package` is its name on PyPI, if that differs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = package or module.partition(".")[0]
        raise MissingExtraError(
            f"{purpose} needs {package}. Install it with: pip install {package}"
        ) from error
