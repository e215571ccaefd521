"""`python -m palter`."""

from palter.cli import main

raise SystemExit(main())
