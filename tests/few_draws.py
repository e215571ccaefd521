"""Importing this caps the length of every fit in the process, so that a long example runs quickly.

As a script, it is the `palter` command with those caps.
"""

import sys

from palter.cli import main
from palter.inference.sampling.settings import Settings

CAPS = {"draws": 20, "warmup": 20, "steps": 100}
uncapped = Settings.__post_init__


def capped(settings):
    uncapped(settings)
    for name, most in CAPS.items():
        setattr(settings, name, min(getattr(settings, name), most))


Settings.__post_init__ = capped

if __name__ == "__main__":
    sys.exit(main())
