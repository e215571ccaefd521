"""Where the tests' own files are, and the worked values among them."""

import json
from pathlib import Path

TESTS = Path(__file__).parent
VALUES = json.loads((TESTS / "reference.json").read_text())
AMES = VALUES["ames"]
