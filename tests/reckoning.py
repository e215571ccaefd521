"""What the verbs should give for any kind of noun, summed in plain Python.

`brute_force.py` needs a twin of each noun. This asks a noun only for its probabilities, and palter
only for the scores of single pitches, which the conformance suite holds to brute force.
"""

import functools
import itertools

import pandas as pd

import palter as pt

import brute_force as bf


def states_of(world):
    """Each possible state, with its probability."""
    if isinstance(world, pd.DataFrame):
        return [(row, 1 / len(world)) for row in world.to_dict("records")]
    table = (world if isinstance(world, pt.Prior) else world.prior).table()
    table = table[table > 0]
    return list(zip(table.index.to_frame().to_dict("records"), table, strict=True))


def pitches_of(said):
    """The utterances in a log."""
    if "sentence" in said:
        return [{} if pd.isna(each) else each for each in said["sentence"]]
    return [{k: v for k, v in row.items() if pd.notna(v)} for row in said.to_dict("records")]


def features_of(listener, *states):
    """The listener's features, with any number that is new in these states."""
    return {
        name: (*values, *{s[name] for s in states if pd.notna(s[name])}.difference(values))
        for name, values in listener.prior.features.items()
    }


def sayable(vocabulary, features):
    if vocabulary is None:
        return bf.utterances(features)
    if isinstance(vocabulary, pt.Claims):
        return bf.utterances(dict.fromkeys(vocabulary, (False, True)))
    return [{}, *vocabulary.sentences]


def regret(listener, state, *said, reward, **options):
    """The regret after the last of these utterances. A cell that the state lacks is empty."""
    state = dict.fromkeys(listener.prior.features) | dict(state)
    return pt.score(listener, state, *said, rewards=[reward], **options).by_turn.iloc[-1, 0]


def is_possible(listener, state, said):
    """Only a listener who assumes a speaker, or has no doubt or no trust, can rule a pitch out."""
    if listener.assumes is None and listener.epsilon not in (0, 1):
        return True
    try:
        pt.score(listener, state, said, rewards="marginal")
    except pt.PalterError as error:
        if "impossible" not in str(error):
            raise
        return False
    return True


def regrets(listener, states, pitches, reward):
    """A listener who thinks a pitch impossible keeps its prior, and so has no regret."""
    distinct = {repr(said): (state, said) for state, said in zip(states, pitches, strict=True)}
    possible = {key for key, pair in distinct.items() if is_possible(listener, *pair)}
    kept = [i for i, said in enumerate(pitches) if repr(said) in possible]
    found = pd.Series(0.0, range(len(pitches)))
    if kept:
        rows, said = pd.DataFrame([states[i] for i in kept]), [pitches[i] for i in kept]
        found[kept] = pt.score_table(listener, rows, said, rewards=[reward]).iloc[:, 0].to_numpy()
    return found


def ledger(listener, speaker, world, reward):
    """A row for each state and each thing said in it, with their joint `chance` and `regret`."""
    if not isinstance(speaker, pt.Speaker):
        speaker = speaker(listener)
    if listener.vocabulary is None and speaker.vocabulary is not None:
        listener = listener.replace(vocabulary=speaker.vocabulary)
    if speaker.vocabulary is None and isinstance(speaker, pt.NoisySpeaker):
        speaker = pt.NoisySpeaker(
            lie=speaker.lie, omit=speaker.omit, vocabulary=listener.vocabulary
        )
    states = states_of(world)
    features = features_of(listener, *(state for state, _ in states))
    pairs = itertools.product(enumerate(states), sayable(listener.vocabulary, features))
    rows = [
        (row, state, said, chance)
        for (row, (state, p)), said in pairs
        if (chance := p * speaker.prob(state, said, features=features))
    ]
    table = pd.DataFrame(rows, columns=["row", "state", "said", "chance"])
    assert abs(table["chance"].sum() - 1) < 1e-9
    return table.assign(regret=regrets(listener, [*table["state"]], [*table["said"]], reward))


@functools.cache
def ledger_of(cast, epsilon=None):
    listener = cast.listener if epsilon is None else cast.listener.replace(epsilon=epsilon)
    return ledger(listener, cast.speaker, cast.world, cast.reward)


def mean(table, column="regret"):
    return (table["chance"] * table[column]).sum()


def error(table, samples):
    """The standard error of a mean of so many regrets."""
    spread = table.assign(square=(table["regret"] - mean(table)) ** 2)
    return (mean(spread, "square") / samples) ** 0.5


def truths(listener, state):
    """Every true utterance, silence included."""
    vocabulary = listener.vocabulary
    if vocabulary is None:
        return bf.utterances({name: [value] for name, value in state.items() if pd.notna(value)})
    if not isinstance(vocabulary, pt.Claims):
        return [{}, *(said for said, holds in vocabulary.sentences.items() if holds(state))]
    honest, features = (
        pt.NoisySpeaker(omit=0.5, vocabulary=vocabulary),
        features_of(listener, state),
    )
    return [u for u in sayable(vocabulary, features) if honest.prob(state, u, features=features)]
