"""Choosing an engine."""

from palter._core import checks
from palter._core.errors import InputError, TooLargeError
from palter.inference.engine import Engine, Job, Quote, Truth
from palter.inference.enumeration import PyroEngine
from palter.inference.exact import ExactEngine
from palter.inference.kronecker import KroneckerEngine

ENGINES = {engine.name: engine for engine in (ExactEngine(), KroneckerEngine(), PyroEngine())}


def check_engine(name: str) -> str:
    return checks.choice(name, "engine", ["auto", *ENGINES])


def plan(name: str, job: Job, truth: Truth | None = None) -> tuple[Engine, Quote]:
    """The named engine, or for "auto" the cheapest, with its quote."""
    engines = ENGINES.values() if check_engine(name) == "auto" else [ENGINES[name]]
    quotes = [(engine, engine.quote(job, truth)) for engine in engines]
    engine, quote = min(quotes, key=lambda each: each[1].seconds)
    if quote.refusal:
        raise (TooLargeError if quote.too_large else InputError)(quote.refusal)
    return engine, quote
