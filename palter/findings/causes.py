"""Why a pitch did harm: a wrong prior, lies, the choice of truths, or chance."""

from collections.abc import Iterable

import pandas as pd

from palter._core.calls import verb
from palter._core.replicas import standard_error
from palter._core.tensors import real
from palter.findings.cause_settings import CauseSettings, Pool
from palter.findings.decomposition import PARTS, decompose
from palter.models.listeners.listener import Listener
from palter.regret.expectation import World
from palter.regret.given import scorable
from palter.regret.method import warn_of_impossible
from palter.regret.rewards import Reward
from palter.states.language import Utterance
from palter.states.tables import coding


@verb
def causes(
    listener: Listener,
    states: pd.DataFrame,
    utterances: pd.DataFrame | Iterable[Utterance],
    *,
    claims: Pool = None,
    world: World = None,
    reward: str | Reward | None = None,
    seed: int | None = 0,
) -> pd.DataFrame:
    """Split the regret of each pitch in a log into four causes, which sum to it.

    Take four regrets in turn. A is that of the pitch as it was heard. B is the same, had the
    listener's prior been `world`. C is B with the false statements left out. D is C with the true
    statements swapped for as many drawn at random, without replacement, from those that could truly
    have been made. Then `regret` = A, `prior` = A − B, `lies` = B − C, `selection` = C − D and
    `impartial` = D. The order of the steps is a convention: another would share out differently the
    harm that needs two causes at once.

    Args:
        listener: Who hears what is said.
        states: A table of what was really so.
        utterances: What was said about each row, as for `score_table`.
        claims: The claims that could have been made. Of each, what could truly have been said is
            the claim or its denial. By default they are the listener's vocabulary, or else the
            claims and features of which the log speaks.
        world: How states really arise: a prior, or the rows of a table. By default the listener's
            own prior, so that `prior` is 0.
        reward: Which regret is meant. By default "task", or "brier" for a listener without one.
        seed: The same seed draws the same random statements. `None` takes a fresh one.

    Returns:
        A row for each pitch. Beside the regret and its parts is the `slant`: among the sets of as
        many true statements as the pitch has, the share that would leave the listener expecting
        less, plus half of the ties. A fair speaker has 0.5 on average, and one who picks has nearly
        1. It is empty for a pitch with no true statement, and unless the task is an `AcceptTask` or
        an `EstimateTask`.

        Where the sets of true statements are too many to list, they are sampled, and `impartial_se`
        is that error, which `selection` shares. An approximate listener adds `inference_se`, and a
        table with weights adds each row's `weight`. A row whose wanted cell is empty is left out,
        with a warning. For means with their errors, use `compare_speakers`.

    Example:
        >>> import palter as pt
        >>> import pandas as pd
        >>> prior = pt.TablePrior(["painted", "sound"], [0.4, 0.1, 0.1, 0.4])
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["sound"], baseline=0.6))
        >>> rotten = pd.DataFrame({"painted": [True, False], "sound": False})
        >>> pt.causes(buyer, rotten, [["painted"]] * 2, claims=["painted", "sound"]).round(2)
           regret  prior  lies  selection  impartial  slant
        0     0.6    0.0   0.0        0.3        0.3   0.75
        1     0.6    0.0   0.6        0.0        0.0    NaN
    """
    coding.require_frame(states, "The table of states")
    settings = CauseSettings.of(listener, states, claims, world, reward, seed)
    split = settings.whole.only(scorable(settings.scorer, settings.whole.table.states))
    found = decompose(settings, split, settings.log(states, utterances), details=True)
    warn_of_impossible(float(found["impossible"].mean()))
    columns = {name: found[name][0] for name in ("regret", *PARTS)}
    columns["slant"] = (found["slant"] / found["ranked"])[0]
    if found["variance"].any():
        columns["impartial_se"] = found["variance"][0].sqrt()
    if len(replicas := found["replicas"]):
        columns["inference_se"] = standard_error(columns["regret"], replicas.__getitem__)
    if split.table.weighted:
        columns["weight"] = real(split.table.weights)
    labels = states.index[split.table.places]
    result = pd.DataFrame({name: each.numpy() for name, each in columns.items()}, labels)
    result.attrs = settings.attrs | {"left_out": len(states) - len(labels)}
    return result
