"""Reordering a labelled input changes nothing, and row numbers go by position."""

import numpy as np
import pandas as pd
import pytest

import palter as pt

from zoo import FEATURES, STATES

SEEDS = pytest.mark.parametrize("seed", range(4))
INDEX = pd.MultiIndex.from_product(FEATURES.values(), names=list(FEATURES))
WORLD = pt.TablePrior(FEATURES, np.arange(1, 13) / 78)
BUYER = pt.Listener(WORLD, epsilon=0.1, task=pt.AcceptTask(["big"], baseline=0.6))
HONEST, LIAR = pt.NoisySpeaker(), pt.NoisySpeaker(lie=1)


def shuffled(table, random):
    for axis, index in enumerate(table.axes):
        table = table.take(random.permutation(len(index)), axis=axis)
    return table


def layouts(series, random):
    """The same numbers as a column, a wide table and an array, in random orders."""
    series = shuffled(series.reorder_levels(random.permutation(series.index.names)), random)
    return series, shuffled(series.unstack(), random), series.to_xarray()


@SEEDS
def test_priors(seed):
    random = np.random.default_rng(seed)
    probs = random.dirichlet(np.ones(12))
    for table in layouts(pd.Series(probs, INDEX), random):
        assert pt.TablePrior(FEATURES, table).probs == pytest.approx(probs)
        assert pt.FactorPrior(FEATURES, {tuple(FEATURES): table}).table().values == pytest.approx(
            probs
        )


def test_counted_rows_may_leave_states_out():
    rows = pd.DataFrame({"b": [1, 1, 1, 0], "a": ["no", "no", "yes", "yes"]})
    assert pt.TablePrior(["a", "b"], rows.value_counts(normalize=True)).probs == pytest.approx(
        [0, 0.5, 0.25, 0.25]
    )
    assert pt.TablePrior(["b"], rows["b"].value_counts(normalize=True)).probs == pytest.approx(
        [0.25, 0.75]
    )


def test_unnamed_axes_are_known_by_their_labels():
    table = pd.DataFrame({True: {"tile": 0.1, "flat": 0.2}, False: {"tile": 0.3, "flat": 0.4}})
    prior = pt.TablePrior({"big": [False, True], "roof": ["flat", "tile"]}, table)
    assert prior.probs == pytest.approx([0.4, 0.3, 0.2, 0.1])


def test_row_numbers_go_by_position():
    probs = [0.2, 0.3, 0.5]
    for index in (None, [4, 7, 9]):
        assert pt.TablePrior({"n": [2, 1, 0]}, pd.Series(probs, index)).probs == pytest.approx(
            probs
        )
    with pytest.warns(pt.PalterWarning, match="by position"):
        assert pt.TablePrior({"n": [2, 1, 0]}, pd.Series(probs, [*"xyz"])).probs == pytest.approx(
            probs
        )


@pytest.mark.parametrize(("index", "cause"), [(["flat", "tiel"], "tiel"), (["flat"] * 2, "same")])
def test_wrong_labels_are_refused(index, cause):
    with pytest.raises(pt.InputError, match=cause):
        pt.TablePrior({"roof": ["flat", "tile"]}, pd.Series(0.5, index))


@SEEDS
def test_table_speakers(seed):
    random = np.random.default_rng(seed)
    probs = random.dirichlet(np.ones(3), 12)
    for said in ([{}, "Fine", "Grand"], [{}, {"big": True}, {"roof": "tile"}]):
        table = pd.DataFrame(probs, INDEX, ["", *map(str, said[1:])])
        numbered = table.reset_index(drop=True).iloc[:, ::-1]
        for each in (shuffled(table.swaplevel(), random), numbered):
            assert pt.TableSpeaker(FEATURES, said, each).probs == pytest.approx(probs)


@SEEDS
@pytest.mark.parametrize("silence", [None, "omitted"])
def test_channels(seed, silence):
    random = np.random.default_rng(seed)
    arrays = {name: random.dirichlet(np.ones(len(v) + 1), len(v)) for name, v in FEATURES.items()}
    tables = {
        name: shuffled(pd.DataFrame(arrays[name], values, [*values, silence]), random)
        for name, values in FEATURES.items()
    }
    want, got = (pt.expected_regret(BUYER, pt.ChannelSpeaker(t)).regret for t in (arrays, tables))
    assert got.values == pytest.approx(want.values)


def test_weights():
    people, weights = {"honest": HONEST, "liar": LIAR}, pd.Series({"liar": 3, "honest": 1})
    for speakers in (people, pd.Series(people)):
        for each in (weights, weights.to_xarray(), pd.Series([1, 3])):
            assert pt.SpeakerPopulation(speakers, each).weights == pytest.approx([0.25, 0.75])
    buyers = {"honest": BUYER, "liar": BUYER.replace(epsilon=0.9)}
    assert pt.plan(buyers, turns=1, weights=weights).weights == pytest.approx([0.25, 0.75])
    assert pt.Plan(buyers, weights / 4, "accept").weights == pytest.approx([0.25, 0.75])


def test_an_epsilon_by_feature_is_not_one_by_turn():
    epsilon, said = {"quiet": 0.4, "roof": 0.3, "big": 0.1}, STATES[:3]
    want, got = (pt.posterior(BUYER, *said, epsilon=e) for e in (epsilon, pd.Series(epsilon)))
    assert got.table().values == pytest.approx(want.table().values)


@SEEDS
def test_paired_tables(seed):
    random = np.random.default_rng(seed)
    states, said = pt.simulate(WORLD, pt.NoisySpeaker(lie=0.2, omit=0.3), 60, seed=seed)
    by = pd.Series(random.choice(["x", "y"], 60))
    want = pt.score_table(BUYER, states, said)
    assert pt.score_table(BUYER, states, shuffled(said, random)).equals(want)
    with pytest.warns(pt.PalterWarning, match="matched by row label"):
        got = pt.score_table(BUYER, shuffled(states, random), said)
    pd.testing.assert_frame_equal(got.sort_index(), want, check_index_type=False)
    fits = [
        pt.fit_speaker(states, utterances, "channel", by=groups, method="exact", draws=200)
        for utterances, groups in ((said, by), (shuffled(said, random), shuffled(by, random)))
    ]
    assert fits[0]["x"].speaker == fits[1]["x"].speaker


def test_responses():
    random = np.random.default_rng(0)
    said = pd.DataFrame({"big": [True, False] * 10}, list("abcdefghijklmnopqrst"))
    choices, beliefs = said["big"].map({True: "accept", False: "decline"}), said * 0.6 + 0.2
    quick = {"method": "svi", "steps": 100, "progress": False}
    moved = {"choices": shuffled(choices, random), "beliefs": shuffled(beliefs, random)}
    fit = pt.fit_listener(BUYER, said, **moved, **quick)
    assert len(fit.patterns) == 2


def test_a_filtered_table_beside_a_renumbered_one():
    states = WORLD.sample(20)
    with pytest.warns(pt.PalterWarning, match="paired by position"):
        scores = pt.score_table(BUYER, states[::2], states[::2].reset_index(drop=True))
    assert not scores["lies"].any()
    assert not pt.score_table(BUYER, states[10:], states[10:].reset_index(drop=True))["lies"].any()
