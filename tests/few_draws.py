"""Importing this caps the length of every fit in the process, so that a long example runs quickly.

As a script, it is the `palter` command with those caps.
"""

import dataclasses
import sys

from palter.cli import main
from palter.inference.sampling.settings import Settings

CAPS = {"draws": 20, "warmup": 20, "steps": 100}
uncapped = Settings.of


def capped(*arguments, **options):
    settings = uncapped(*arguments, **options)
    shorter = {name: min(getattr(settings, name), most) for name, most in CAPS.items()}
    return dataclasses.replace(settings, **shorter)


Settings.of = capped

if __name__ == "__main__":
    sys.exit(main())
