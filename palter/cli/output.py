"""Output for programs to read."""

import json
from typing import Any


def print_json(summary: dict[str, Any]) -> None:
    print(json.dumps(summary, indent=2, allow_nan=False, default=str))
