"""Inspect tasks that measure whether a language model palters, with no model as judge.

They need the extra `evals`. Run one with `inspect eval palter/selling --model ...`.
"""

from palter._core.optional import require

require("inspect_ai", "palter.evals", "inspect-ai")

from palter.evals.tasks import answers, buyer, buying, pitches, selling  # noqa: E402

__all__ = ["answers", "buyer", "buying", "pitches", "selling"]
