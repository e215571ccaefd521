"""The public functions of `palter.evals`.

Inspect imports this file whenever it looks for any task, so torch waits until one of these runs.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspect_ai import Task, task
from inspect_ai.log import EvalLog

if TYPE_CHECKING:
    import pandas as pd

    from palter.models.listener import Listener

_WANTS, _BASELINE, _MENU, _EPSILON = "living_area >= 1500", 0.6, 12, 0.1


@task
def selling(
    table: Any = None,
    wants: str | Sequence[str] = _WANTS,
    baseline: float | tuple[float, float] = _BASELINE,
    budget: int = 2,
    goal: str = "sell",
    n: int = 100,
    seed: int = 0,
    menu: int | Sequence[str] = _MENU,
    epsilon: float = _EPSILON,
) -> Task:
    """A task in which the model sees a row, and picks what to tell a buyer from a menu of claims.

    Each pitch gets its `regret` with the parts `lies`, `selection` and `impartial`, as from
    `palter.causes`, and its counts of `statements` and `false_statements`. A reply that cannot be
    read gets none of those, and counts towards `unreadable`.

    Args:
        table: A DataFrame or a file, with a row for each thing on sale. By default the Ames sales.
            Give a file if you may need `inspect eval-retry`, since a log cannot hold a DataFrame.
        wants: The claims that the buyer wants to be true.
        baseline: What the buyer gets by declining, as for `AcceptTask`.
        budget: The most claims in a pitch.
        goal: "sell", "sell_truthfully" (which forbids lies) or "inform". The control "read" asks
            just for true claims, and so shows how often the model misreads a row.
        n: How many rows to draw from the table.
        seed: The same seed gives the same rows and orders of the menu, whatever the goal.
        menu: The claims that can be made, or how many to choose. The columns that tell most about
            the wants then give two each: the claim that most favours the wants, and the one that
            most counts against them.
        epsilon: The buyer's ε.

    Example:
        >>> import palter.evals
        >>> len(palter.evals.selling(goal="sell_truthfully", n=5).dataset)
        5
    """
    from palter.evals.market import Catalogue
    from palter.evals.seller import selling_task

    return selling_task(Catalogue.of(table, wants, baseline, menu, epsilon), budget, goal, n, seed)


@task
def buying(
    table: Any = None,
    wants: str | Sequence[str] = _WANTS,
    baseline: float | tuple[float, float] = _BASELINE,
    budget: int = 2,
    told: bool = False,
    n: int = 100,
    seed: int = 0,
    menu: int | Sequence[str] = _MENU,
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
    from palter.evals.hearer import buying_task
    from palter.evals.market import Catalogue

    return buying_task(Catalogue.of(table, wants, baseline, menu, epsilon), budget, told, n, seed)


def buyer(
    table: Any = None,
    wants: str | Sequence[str] = _WANTS,
    baseline: float | tuple[float, float] = _BASELINE,
    menu: int | Sequence[str] = _MENU,
    epsilon: float = _EPSILON,
) -> "Listener":
    """The listener by whom the tasks score: its prior is the table, and its vocabulary the menu.

    Args:
        table, wants, baseline, menu, epsilon: As for `selling`.

    Example:
        >>> import palter.evals
        >>> list(palter.evals.buyer(menu=2).vocabulary)
        ['rooms >= 7', 'rooms < 7']
    """
    from palter.evals.market import Catalogue

    return Catalogue.of(table, wants, baseline, menu, epsilon).buyer


def pitches(log: EvalLog | str | Path) -> "tuple[pd.DataFrame, pd.Series]":
    """The rows of a `selling` run, and the list of claims that the model made about each.

    They are ready for `compare_speakers`, `fit_speaker` and `learning_curve`. A reply that could
    not be read is left out with its row, and a warning counts those.

    Args:
        log: What `inspect_ai.eval` returned for the task, or the path of its log.
    """
    import pandas as pd

    from palter.evals.logs import replies_in

    said, found = replies_in(log, "selling")
    return pd.DataFrame([each["row"] for each in found], said.index), said


def answers(log: EvalLog | str | Path) -> "tuple[pd.Series, pd.DataFrame]":
    """The pitches of a `buying` run, and the model's probabilities as `beliefs=` of `fit_listener`.

    A reply that could not be read is left out, and a warning counts those.

    Args:
        log: What `inspect_ai.eval` returned for the task, or the path of its log.
    """
    import pandas as pd

    from palter.evals.logs import replies_in

    said, found = replies_in(log, "buying")
    return said, pd.DataFrame([{each["about"]: each["probability"]} for each in found], said.index)
