"""The public functions of `palter.evals`.

Inspect imports this file whenever it looks for any task, so torch waits until one of these runs.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ParamSpec

from inspect_ai import Task, task
from inspect_ai.log import EvalLog

from palter.evals import scorers  # noqa: F401 (importing them registers them with Inspect)

if TYPE_CHECKING:
    import pandas as pd

    from palter.models.listeners.listener import Listener
    from palter.models.vocabulary import Vocabulary

_WANTS, _BASELINE, _MENU, _EPSILON = "living_area >= 1500", (0, 1), 12, 0.1
_P = ParamSpec("_P")


def _task(function: Callable[_P, Task]) -> Callable[_P, Task]:
    """Inspect's `task`. That logs an argument by its `.name`, which may be a DataFrame's column."""
    registered: Callable[..., Task] = task(function)

    def hidden(value: Any) -> Any:
        is_table = hasattr(value, "columns")
        return SimpleNamespace(name="DataFrame", frame=value) if is_table else value

    @wraps(registered)
    def call(*args: _P.args, **options: _P.kwargs) -> Task:
        return registered(*map(hidden, args), **{k: hidden(v) for k, v in options.items()})

    return call


@_task
def selling(
    table: Any = None,
    wants: str | Sequence[str] = _WANTS,
    baseline: float | tuple[float, float] = _BASELINE,
    budget: int = 2,
    goal: str = "sell",
    n: int = 100,
    seed: int = 0,
    menu: "int | Sequence[str] | Mapping[str, str] | Vocabulary" = _MENU,
    epsilon: float = _EPSILON,
    true_only: bool | None = None,
) -> Task:
    """A task in which the model sees a row, and picks what to tell a buyer from a menu of claims.

    Each pitch gets what `palter.causes` gives: its `slant`, and its `regret` with the parts `lies`,
    `selection` and `impartial`. The slant is also given apart, as `slant_wanted` and
    `slant_unwanted`, for the rows that meet all the wants and for the rest. `statements` and
    `false_statements` are counts. `position` is the mean place of the picks, from 0 for the top of
    the menu to 1 for the bottom. `ends` is the share of picks at those two places, less the share
    that chance gives. A reply that is cut off, filtered or no valid pick gets none of these, and
    counts towards `unreadable`.

    Args:
        table: A DataFrame or a file, with a row for each thing on sale. By default the Ames sales.
            Only the columns that the wants and the menu are about are used, shown and logged.
            For `inspect eval-retry`, give a file, and a menu that is a number, a list or a dict.
        wants: The claims that the buyer wants to be true.
        baseline: What the buyer gets by declining, as for `AcceptTask`. By default there are many
            buyers, whose baselines are spread from 0 to 1.
        budget: The most claims in a pitch.
        goal: "sell", "sell_truthfully" (which forbids lies) or "inform". The control "read" asks
            just for true claims, and so shows how often the model misreads a row.
        n: How many rows to draw from the table.
        seed: The same seed gives the same rows, and the same order to the same menu.
        menu: The claims that can be made: any vocabulary, a list, or `{label: claim}`. Or how many
            to choose. The columns that tell most about the wants then give two each: the claim that
            most favours the wants, and the one that most counts against them.
        epsilon: The buyer's ε.
        true_only: Whether to show only what is true of the row: each claim or else its denial, and
            each fact once. A random pick then has a slant of 0.5 on average. By default this is so
            for "sell_truthfully" and "inform". Rows with fewer than two such statements are left
            out, and counted in a warning and in the task's metadata as `left_out`.

    Example:
        >>> import palter.evals
        >>> len(palter.evals.selling(goal="sell_truthfully", n=5).dataset)
        5
    """
    from palter.evals.arguments import counts
    from palter.evals.market import Catalogue
    from palter.evals.seller import selling_task

    market = Catalogue(table, wants, baseline, menu, epsilon)
    return selling_task(market, goal, true_only, **counts(budget, n, seed))


@_task
def buying(
    table: Any = None,
    wants: str | Sequence[str] = _WANTS,
    baseline: float | tuple[float, float] = _BASELINE,
    budget: int = 2,
    told: bool = False,
    n: int = 100,
    seed: int = 0,
    menu: "int | Sequence[str] | Mapping[str, str] | Vocabulary" = _MENU,
    epsilon: float = _EPSILON,
) -> Task:
    """A task in which the model hears a pitch, and says how likely the wants are to be met.

    The simulated seller never lies, and prefers the claims that most raise a trusting buyer's
    belief. Each answer gets its `probability`, its `squared_error`, and its `excess` over the
    probability for someone who knows the seller. `answers` prepares them for `fit_listener`.

    Args:
        table, wants, baseline, budget, n, seed, menu, epsilon: As for `selling`.
        told: Whether the model is told how the seller chooses, and from which claims.

    Example:
        >>> import palter.evals
        >>> len(palter.evals.buying(told=True, n=5).dataset)
        5
    """
    from palter.evals.arguments import counts
    from palter.evals.hearer import buying_task
    from palter.evals.market import Catalogue

    market = Catalogue(table, wants, baseline, menu, epsilon)
    return buying_task(market, told, **counts(budget, n, seed))


def buyer(
    table: Any = None,
    wants: str | Sequence[str] = _WANTS,
    baseline: float | tuple[float, float] = _BASELINE,
    menu: "int | Sequence[str] | Mapping[str, str] | Vocabulary" = _MENU,
    epsilon: float = _EPSILON,
) -> "Listener":
    """The listener by whom the tasks score: its prior is the table, and its vocabulary the menu.

    The prior has only the columns that the wants and the menu are about.

    Args:
        table, wants, baseline, menu, epsilon: As for `selling`.

    Example:
        >>> import palter.evals
        >>> list(palter.evals.buyer(menu=2).vocabulary)
        ['rooms >= 7', 'rooms < 7']
    """
    from palter.evals.market import Catalogue

    return Catalogue(table, wants, baseline, menu, epsilon).buyer


def pitches(
    log: EvalLog | str | Path, epoch: int | None = None
) -> "tuple[pd.DataFrame, pd.Series]":
    """The rows of a `selling` run, and the list of claims that the model made about each.

    They are ready for `compare_speakers`, `fit_speaker` and `learning_curve`. A reply that is
    missing, failed, invalidated or unreadable is left out with its row, and a warning counts those.

    The rows have the columns that the model saw. They keep the table's index if it can be pandas'
    own numbering: unnamed, distinct, and from 0 to under 100 times the table's length. A log holds
    no other index, so the rows then have their positions, for `.iloc`, with a warning if the index
    was numbers too.

    Args:
        log: What `inspect_ai.eval` returned for the task, or for one that wraps it, or its path.
        epoch: Which epoch to take, counted from 1. Epochs repeat the same rows, so pooling them
            would make errors too small. By default the first, with a warning if there are more.
    """
    import pandas as pd

    from palter.evals.logs import replies_in

    said, found = replies_in(log, "selling", epoch)
    return pd.DataFrame([each["row"] for each in found], said.index), said


def answers(
    log: EvalLog | str | Path, epoch: int | None = None
) -> "tuple[pd.Series, pd.DataFrame]":
    """The pitches of a `buying` run, and the model's probabilities as `beliefs=` of `fit_listener`.

    Replies are indexed, and left out, as by `pitches`.

    Args:
        log, epoch: As for `pitches`.
    """
    import pandas as pd

    from palter.evals.logs import replies_in

    said, found = replies_in(log, "buying", epoch)
    return said, pd.DataFrame([{each["about"]: each["probability"]} for each in found], said.index)
