"""Searching for true statements that mislead."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._core import checks
from palter._core.calls import verb
from palter._core.display import progress_bar
from palter._core.limits import count, require_memory, require_work
from palter._core.replicas import standard_error
from palter._core.tensors import concatenated, distinct_rows
from palter.inference.kernels.chooser import EngineChoice
from palter.models.listeners.binding import bind, true_statements
from palter.models.listeners.listener import Listener
from palter.models.speakers.constraints import SpeechConstraints
from palter.planning.beam import METHODS, Beam, choose_method
from palter.planning.objective import Objective
from palter.regret.given import given_rows, given_state
from palter.regret.rewards import Reward, one_reward
from palter.regret.scorer import Scorer
from palter.states.features import OMITTED, State

#: The 8-byte words that one row of the result takes, with its dict.
_ROW_WORDS = 50
_FEWER = "Limit the number of statements, or use fewer features."


@verb
def misleading_truths(
    listener: Listener,
    states: State | pd.DataFrame,
    *,
    reward: str | Reward | None = None,
    max_statements: int | None = None,
    top: int | None = None,
    method: str = "auto",
    engine: EngineChoice = "auto",
) -> pd.DataFrame:
    """Every true utterance with positive regret, worst first, and shortest first among equals.

    An utterance that the listener thinks impossible is left out, and so is a row whose wanted cell
    is empty. Any regret above rounding counts, so for a finding see `rank_claims`.

    Args:
        listener: Who hears them.
        states: One state, or a table of them. For a table, the column `row` holds the row's label.
        reward: Which regret is meant. By default "task", or "brier" for a listener without one.
        max_statements: The most statements that an utterance may make.
        top: How many of the worst to keep for each state. By default, all.
        method: "exact", "beam", or "auto" for a beam search, with a warning, only if there are too
            many utterances. A beam gives those that it came across. `.attrs["method"]` says which
            ran.
        engine: The engine that computes beliefs, or "auto" for the cheapest.

    Example:
        >>> import palter as pt
        >>> prior = pt.TablePrior(["painted", "sound"], [0.4, 0.1, 0.1, 0.4])
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["sound"], baseline=0.6))
        >>> house = {"painted": True, "sound": False}
        >>> found = pt.misleading_truths(buyer, house)
        >>> found["utterance"].tolist(), found["regret"].round(3).tolist()
        ([{'painted': True}], [0.6])
    """
    checks.instance(listener, Listener, "listener")
    reward = one_reward(listener, reward)
    listener = bind(listener, world=states, said=true_statements(listener, states))
    scorer = Scorer.of(listener, reward, engine)
    top = None if top is None else checks.whole(top, "top", 1)
    if isinstance(states, pd.DataFrame):
        codes, kept = given_rows(scorer, states)
        left_out, states = int((~kept).sum()), states[kept]
    else:
        codes, left_out = given_state(scorer, states), 0
    distinct, place = distinct_rows(codes)
    most = None if max_statements is None else checks.whole(max_statements, "max_statements")
    rules = SpeechConstraints(True, most)
    method = checks.choice(method, "method", METHODS)
    method = choose_method(method, lambda: _exact_work(scorer, distinct, rules), listener._language)
    if method == "beam":
        blocks = _by_beam(Beam(scorer, Objective("max_regret", reward), rules), distinct)
    else:
        blocks = _exactly(scorer, distinct, rules)
    which, said, regret = _worst(blocks, scorer, place.bincount(), top)
    utterances = pd.Series(map(listener._language.decode, said.tolist()), dtype=object)
    lengths = (said != OMITTED).sum(-1).numpy()
    result = pd.DataFrame(
        {"utterance": utterances, "statements": lengths, "regret": regret.numpy()}
    )
    if scorer.replicas:
        truths = distinct[which]
        errors = standard_error(regret, lambda n: scorer.replicas[n].score_all(truths, said)[0][0])
        result["inference_se"] = errors.numpy()
    if isinstance(states, pd.DataFrame):
        rows = pd.DataFrame({"row": states.index.to_flat_index(), "state": place.numpy()})
        result = result.assign(state=which.numpy()).merge(rows, on="state").drop(columns="state")
        result.insert(0, "row", result.pop("row"))
    result.attrs = {"method": method} | ({"left_out": left_out} if left_out else {})
    return result


def _by_beam(beam: Beam, states: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    what = f"A beam search in {len(states):,} states"
    require_work(len(states) * beam.work(), what, "Search fewer at a time.")
    with progress_bar("Beam search") as advance:
        for row, truth in enumerate(states):
            said, regrets, impossible = beam.search(truth)
            yield torch.full((len(said),), row), said, regrets.masked_fill(impossible, 0.0)[None]
            advance(1 / len(states))


def _exact_work(scorer: Scorer, states: Tensor, rules: SpeechConstraints) -> int:
    pairs = int(rules.count(scorer.listener._language, states))
    words = 4 * states.shape[1] * pairs // max(1, len(states))
    require_memory(words, "Listing the true utterances", _FEWER)
    return scorer.work(pairs, rules.count_utterances(scorer.listener._language))


def _exactly(
    scorer: Scorer, states: Tensor, rules: SpeechConstraints
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Blocks of a row of `states`, a true utterance, and its regret, which is 0 if impossible."""
    if not len(states):
        return
    require_work(_exact_work(scorer, states, rules), "Scoring every true utterance", _FEWER)
    with progress_bar("Scoring true utterances") as advance:
        for rows, said in rules.allowed(scorer.listener._language, states):
            regrets, impossible = scorer.score_all(states[rows], said)
            yield rows, said, regrets.masked_fill_(impossible, 0.0)
            advance(len(rows.unique()) / len(states))


def _worst(
    blocks: Iterator[tuple[Tensor, Tensor, Tensor]],
    scorer: Scorer,
    repeats: Tensor,
    top: int | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The rows of `states`, the utterances and the regrets of the misleading truths, in order."""
    none, width = torch.zeros(0, dtype=torch.long), len(scorer.listener._language.slots)
    parts, size = [(none, none.reshape(0, width), none.double())], 0
    for rows, said, regrets in blocks:
        keep = (regrets[0] > scorer.thresholds[0]).nonzero()[:, 0]
        if top is not None:
            keep = keep[_worst_first(said[keep], regrets[0, keep])]
            ranks = pd.Series(rows[keep].numpy()).groupby(rows[keep].numpy()).cumcount()
            keep = keep[torch.tensor(ranks.to_numpy() < top)]
        parts.append((rows[keep], said[keep], regrets[0, keep]))
        size += int(repeats[rows[keep]].sum())
        what = f"A table of over {count(size)} misleading truths"
        instead = "Keep the worst with top=, or set max_statements=."
        require_memory((_ROW_WORDS + 4 * width) * size, what, instead)
    rows, said, regret = concatenated(parts)
    order = _worst_first(said, regret)
    return rows[order], said[order], regret[order]


def _worst_first(said: Tensor, regret: Tensor) -> Tensor:
    lengths = (said != OMITTED).sum(-1).numpy()
    return torch.from_numpy(np.lexsort((lengths, -regret.numpy().round(12))))
