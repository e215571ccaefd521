"""Fits of the speaker that listeners assumed, against brute force and simulated listeners."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
from scipy import stats

import palter as pt

import brute_force as bf
import zoo
from posteriors import assert_recovers

WORLD, TWIN = zoo.PRIORS["table"]
LISTENER = pt.Listener(WORLD, epsilon=0.02)
FEW = {"chains": 2, "draws": 10}
EVEN = pt.Listener(pt.IndependentPrior({"a": 0.5, "b": 0.5}), epsilon=0.1)
SCORES = pt.Listener(pt.IndependentPrior({"k": dict.fromkeys(range(7), 1 / 7)}), epsilon=0.1)
UNIDENTIFIED = pytest.mark.filterwarnings("ignore:These utterances cannot identify")


def big_after(speaker):
    beliefs = (bf.posterior(TWIN, speaker, said) for said in zoo.UTTERANCES)
    return np.array([bf.prob(belief, {"big": True}) for belief in beliefs])


def simulated(n, seed, *, lie=0.25, noise=0.1, bias=0.0, literal=0.0):
    """What people hear, and their noisy beliefs that the house is big."""
    random = np.random.default_rng(seed)
    heard = random.integers(len(zoo.UTTERANCES), size=n)
    wary, trusting = (
        big_after(each)[heard]
        for each in (bf.noisy(zoo.FEATURES, lie, 0.3), bf.epsilon(zoo.FEATURES, 0.02))
    )
    means = np.where(random.random(n) < literal, trusting, wary) + bias
    beliefs = pd.DataFrame({"big": random.normal(means, noise).clip(0, 1)})
    return [zoo.UTTERANCES[i] for i in heard], beliefs


def test_a_lie_rate_comes_back_from_400_beliefs():
    said, beliefs = simulated(400, 0)
    fit = pt.fit_listener(LISTENER, said, beliefs=beliefs, assumes="noisy")
    assert list(fit.summary().index) == ["lie", "belief_noise"]
    assert fit.listener.assumes.lie == pytest.approx(0.25, abs=0.02)
    assert fit.summary().loc["lie", "sd"] < 0.01
    assert pt.expected_regret(fit.draws(3), pt.NoisySpeaker()).sizes["draw"] == 3


@pytest.mark.slow
def test_intervals_for_the_lie_rate_cover_as_stated():
    runs, below = 120, []
    for seed in range(runs):
        said, beliefs = simulated(400, seed)
        fit = pt.fit_listener(LISTENER, said, beliefs=beliefs, assumes="noisy", seed=seed)
        below.append((fit.run.sites["lie"] < 0.25).mean())
        assert fit.listener.assumes.lie == pytest.approx(0.25, abs=0.025)
    for level in (0.5, 0.8, 0.95):
        covered = int((abs(np.array(below) - 0.5) < level / 2).sum())
        assert stats.binomtest(covered, runs, level).pvalue > 0.003


def test_a_biased_mixture_has_the_likelihood_and_the_predictions_of_brute_force():
    said, beliefs = simulated(600, 1, lie=0.4, bias=-0.08, literal=0.3)
    options = {"assumes": "noisy", "bias": True, "mixture": True, "draws": 25}
    fit = pt.fit_listener(LISTENER, said, beliefs=beliefs, **options)
    assert_recovers(fit, lie=0.4, belief_bias=-0.08, literal_share=0.3, belief_noise=0.1)
    draws = pd.DataFrame(dict(fit.run.sites))
    trusting, reports = big_after(bf.epsilon(zoo.FEATURES, 0.02)), np.array([0, 0.3, 0.8, 1] * 9)
    grid, densities, means = (np.arange(500)[:, None] + 0.5) / 500, 0, 0
    for draw in draws.itertuples():
        wary = big_after(bf.noisy(zoo.FEATURES, draw.lie, draw.omit))
        for share, centre in ((draw.literal_share, trusting), (1 - draw.literal_share, wary)):
            noise = stats.norm(centre + draw.belief_bias, draw.belief_noise)
            each = np.select(
                [reports == 0, reports == 1], [noise.cdf(0), noise.sf(1)], noise.pdf(reports)
            )
            densities += share * each / len(draws)
            means += share * noise.sf(grid).mean(0) / len(draws)
    found = fit.log_likelihood(zoo.UTTERANCES, beliefs=pd.Series(reports, name="big"))
    assert found.to_numpy() == pytest.approx(np.log(densities))
    assert fit.predict(zoo.UTTERANCES)["big"].to_numpy() == pytest.approx(means, abs=1e-5)
    literal = sum(each == LISTENER for each in fit.draws(100))
    assert literal == pytest.approx(100 * draws["literal_share"].mean(), abs=0.5)


def flatterer():
    lie = pyro.sample("lie", dist.Beta(2.0, 2.0))
    return pt.SelfServingSpeaker(prefers=zoo.PREFERS, lie=lie, omit=0.5)


def assert_agrees_with_its_listeners(fit, said, column, value):
    """Predictions are those of the fit's own listeners, as the engines work them out."""
    wanted = [np.mean([value(pt.posterior(each, u)) for each in fit.draws(20)]) for u in said]
    assert fit.predict(said)[column].tolist() == pytest.approx(wanted)


@UNIDENTIFIED
@pytest.mark.filterwarnings("ignore:Importance sampling cannot", "ignore:SVI")
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("noisy", {}),
        ("shift", {}),
        ("strategic", {"goal": "k"}),
        *(
            pytest.param(name, {"method": "svi", "steps": 100}, marks=pytest.mark.slow)
            for name in ("channel", "table", "neural")
        ),
    ],
)
def test_every_family_is_served_and_saved(family, options, tmp_path):
    said = [{"k": k} for k in range(7)]
    beliefs = pd.DataFrame({"k": [1.5, 1.2, 2.1, 2.2, 3.4, 3.6, 4.4]})
    options = {"method": "importance"} | FEW | options
    fit = pt.fit_listener(SCORES, said, beliefs=beliefs, assumes=family, **options)
    assert_agrees_with_its_listeners(fit, said[::3], "k", lambda belief: belief.mean("k"))
    pt.save(fit, tmp_path / "fit.nc")
    assert pt.load(tmp_path / "fit.nc").predict(said).equals(fit.predict(said))
    assert np.isfinite(pt.expected_regret(fit.listener, pt.NoisySpeaker())["regret"]).all()


@pytest.mark.slow
def test_a_family_of_your_own_is_recovered():
    random, speaker = np.random.default_rng(0), bf.self_serving(zoo.PREFERS, 0.6, 0.5)
    said = [{"big": True, "quiet": True, "roof": "slate"}, {"big": True}] * 100
    beliefs = [bf.prob(bf.posterior(TWIN, speaker, u), {"big": True}) for u in said]
    beliefs = pd.Series(random.normal(beliefs, 0.05).clip(0, 1), name="big")
    fit = pt.fit_listener(LISTENER, said, beliefs=beliefs, assumes=flatterer)
    assert_recovers(fit, lie=0.6)
    assert fit.summary().loc["lie", "sd"] < 0.05
    assert pickle.loads(pickle.dumps(fit)).predict(said[:2]).equals(fit.predict(said[:2]))


def shifted(values, lie, shift, spread):
    """The shift family's speaker whose reports stop at the bounds."""
    edges, table = [-np.inf, *(np.array(values[1:]) - 0.5), np.inf], {}
    for true in values:
        shaded = np.diff(stats.laplace(true + shift, spread).cdf(edges))
        table[true] = {k: lie * shaded[k] + (1 - lie) * (k == true) for k in values}
    return pt.ChannelSpeaker({"k": table})


@pytest.mark.slow
def test_an_assumed_shift_is_recovered():
    values, random = range(13), np.random.default_rng(0)
    listener = SCORES.replace(prior=pt.IndependentPrior({"k": dict.fromkeys(values, 1 / 13)}))
    truths = {"lie": 0.6, "shift": 3.0, "spread": 1.0}
    wary = listener.replace(assumes=shifted(values, **truths))
    said = [{"k": k} for k in values] * 30
    means = [pt.posterior(wary, each).mean("k") for each in said[:13]] * 30
    beliefs = pd.Series(random.normal(means, 0.2), name="k")
    fit = pt.fit_listener(listener, said, beliefs=beliefs, assumes="shift")
    assert_recovers(fit, **truths, k_noise=0.2)
    assert fit.summary().loc["shift", "sd"] < 0.3


def test_beliefs_about_claims_numbers_and_functions_of_a_raw_table():
    random = np.random.default_rng(0)
    area = random.integers(50, 90, 60)
    homes = pd.DataFrame({"area": area, "price": 2 * area + random.integers(0, 30, 60)})
    listener, said = (
        pt.Listener(pt.fit_prior(homes), epsilon=0.1),
        [["area >= 70"], ["price < 140"]],
    )
    claims = pt.Claims(["area >= 70", "price < 140"])
    wary = listener.replace(assumes=pt.NoisySpeaker(lie=0.2, omit=0.5, vocabulary=claims))
    after = [pt.posterior(wary, each) for each in said]
    columns = {
        "price": [each.mean("price") for each in after],
        "price > 150": [each.prob("price > 150") for each in after],
        "small": [each.prob("area < 60") for each in after],
        "gap": [each.mean("price") - each.mean("area") for each in after],
    }
    beliefs = pd.concat([pd.DataFrame(columns)] * 30, ignore_index=True)
    beliefs += random.normal(0, [2, 0.03, 0.03, 1], beliefs.shape)
    beliefs["small"] = beliefs["small"].clip(0, 1)
    about = {"small": "area < 60", "gap": lambda state: state["price"] - state["area"]}
    fit = pt.fit_listener(listener, said * 30, beliefs=beliefs, about=about, assumes="noisy", **FEW)
    assert_recovers(fit, lie=0.2, price_noise=2, gap_noise=1, belief_noise=0.03)
    assert_agrees_with_its_listeners(fit, said, "price", lambda belief: belief.mean("price"))


def test_choices_give_the_lie_rate_and_a_bias():
    random, speaker = np.random.default_rng(3), bf.noisy(zoo.FEATURES, 0.25, 0.3)
    listener = LISTENER.replace(task=pt.AcceptTask(["big"], baseline=0.5))
    chances = np.tile(1 / (1 + np.exp(-(big_after(speaker) - 0.5 + 0.1) / 0.1)), 60)
    said, choices = zoo.UTTERANCES * 60, random.random(len(chances)) < chances
    fit = pt.fit_listener(listener, said, choices=choices, assumes="noisy", bias=True, draws=50)
    assert_recovers(fit, lie=0.25, temperature=0.1, **{"choice_bias[accept]": 0.1})
    assert fit.predict(said)["accept"].to_numpy() == pytest.approx(chances, abs=0.06)


def test_groups_are_fitted_apart_and_ranked_above_one_fit(tmp_path):
    (said, low), (more, high) = simulated(100, 0, lie=0.1), simulated(100, 1, lie=0.4)
    order = np.random.default_rng(0).permutation(200)
    beliefs = pd.concat([low.assign(told="no"), high.assign(told="yes")], ignore_index=True)
    said, beliefs = [(said + more)[i] for i in order], beliefs.iloc[order]
    fits = pt.fit_listener(LISTENER, said, beliefs=beliefs, assumes="noisy", by="told", draws=50)
    assert_recovers(fits["no"], lie=0.1)
    assert_recovers(fits["yes"], lie=0.4)
    one = pt.fit_listener(LISTENER, said, beliefs=beliefs[["big"]], assumes="noisy", draws=50)
    assert az.compare({"one": one.idata, "two": fits.idata}).index[0] == "two"
    pt.save(fits, tmp_path / "fits.nc")
    found = pt.load(tmp_path / "fits.nc").log_likelihood(said, beliefs=beliefs, by="told")
    pointwise = np.exp(fits.idata["log_likelihood"]["response"]).mean(["chain", "draw"])
    assert found.index.equals(beliefs.index)
    assert found.to_numpy() == pytest.approx(np.log(pointwise.values))
    predicted = fits.predict([{"big": True}] * 2, by=["yes", "no"])["big"]
    assert predicted.tolist() == [fits[k].predict([{"big": True}])["big"][0] for k in ("yes", "no")]


def frozen():
    return pt.NoisySpeaker(lie=float(pyro.sample("lie", dist.Beta(1.0, 1.0)).detach()))


def never_silent():
    return pt.NoisySpeaker(lie=pyro.sample("lie", dist.Beta(1.0, 1.0)))


def clashing():
    return pt.NoisySpeaker(lie=pyro.sample("belief_noise", dist.Beta(1.0, 1.0)), omit=0.5)


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("'a' is 70 in row 0.*percentages", {"beliefs": pd.DataFrame({"a": [70, 20]})}),
        ("'a' is '70%'.*percentages", {"beliefs": pd.DataFrame({"a": ["70%", "20%"]})}),
        (
            "quantity is a number",
            {"about": {"a": lambda s: 2.5}, "beliefs": pd.DataFrame({"a": ["x", 1]})},
        ),
        ("Unknown belief 'long'.*about=", {"beliefs": pd.DataFrame({"long": [1, 0]})}),
        ("Unknown column of beliefs 'c'", {"about": {"c": "a"}}),
        ("cannot identify the assumed speaker: every one is silence", {"utterances": [{}, {}]}),
        ("cannot identify the assumed speaker: none bears", {"utterances": [{"b": True}] * 2}),
        (
            "group 'y'.*silence",
            {
                "utterances": [{"a": True}, {}],
                "by": ["y", "y"],
                "beliefs": pd.DataFrame({"a": [None, 0.5]}),
            },
        ),
        ("thinks {'a': True} impossible", {"assumes": never_silent}),
        (
            "gradient does not reach",
            {"assumes": frozen, "utterances": [{"a": True, "b": True}] * 2},
        ),
        ("needs the name 'belief_noise'", {"assumes": clashing}),
        ("Did you mean 'noisy'", {"assumes": "nosy"}),
        ("goal= is for assumes='strategic'", {"goal": "a"}),
    ],
)
def test_bad_input_is_named(message, changes):
    given = {"utterances": [{"a": True}] * 2, "beliefs": pd.DataFrame({"a": [0.7, 0.8]})}
    with pytest.raises(pt.PalterError, match=message):
        pt.fit_listener(EVEN, **given | {"assumes": "noisy"} | changes)


@pytest.mark.parametrize(
    ("message", "options"),
    [
        (
            "1 of the 2 degrees of freedom in 'lie', 'belief_bias'",
            {"assumes": "noisy", "bias": True},
        ),
        ("7 of the 8 degrees of freedom in 'channel'", {"assumes": "channel"}),
        ("the 'neural' family has", {"assumes": "neural"}),
    ],
)
def test_one_utterance_cannot_identify_more_than_one_number(message, options):
    beliefs = pd.DataFrame({"a": [0.7, 0.8]})
    with pytest.raises(pt.PalterWarning, match=message):
        pt.fit_listener(EVEN, [{"a": True}] * 2, beliefs=beliefs, **options)
