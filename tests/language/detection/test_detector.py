"""The calibrated detector, on simulated messages, and the metrics, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from sklearn import metrics

import palter as pt
from palter import detection


def simulated(games, seed):
    """logit P(lie) = −1.5 + 1.2 · verdict + a sender's effect, and the text tells nothing."""
    random = np.random.default_rng(seed)
    table = pd.MultiIndex.from_product(
        [range(games), range(3), range(10), list("abcdef")], names=["game", "round", "n", "sender"]
    ).to_frame(index=False)
    effects = random.normal(size=(games, 6))[table["game"], pd.factorize(table["sender"])[0]]
    table["verdict"] = random.random(len(table)) < 0.3
    table["text"] = [" ".join(random.choice(["red", "blue", "green"], 3)) for _ in table.index]
    chance = special.expit(-1.5 + 1.2 * table["verdict"] + effects)
    return table.assign(lie=random.random(len(table)) < chance)


@pytest.fixture(scope="module")
def detector():
    return detection.fit_detector(simulated(5, 0), cues=["verdict"], draws=150, progress=False)


@pytest.mark.slow
def test_it_recovers_the_simulation(detector):
    table = detector.summary()
    wanted = {"weight[verdict]": 1.2 * 0.21**0.5, "weight[text]": 0, "sender_sd": 1}
    for name, value in wanted.items():
        assert abs(table.loc[name, "mean"] - value) < 4 * table.loc[name, "sd"]
    assert "weight" in detector.idata.posterior


@pytest.mark.slow
def test_arviz_gets_the_labels_and_their_replicates(detector, tmp_path):
    pt.save(detector, tmp_path / "detector.nc")
    idata, lies = pt.load(tmp_path / "detector.nc").idata, simulated(5, 0)["lie"].to_numpy()
    assert (idata.observed_data["lie"].values[:, 0] == lies).all()
    likelihoods = np.exp(idata.log_likelihood["lie"].values)
    chances = np.where(lies, likelihoods, 1 - likelihoods)
    replicates = idata.posterior_predictive["lie"].values[..., 0]
    assert abs((replicates - chances).mean()) < 4 * 0.5 / np.sqrt(chances.size)
    assert abs(chances.mean() - lies.mean()) < 0.01  # as the intercept is fitted
    assert chances[..., lies].mean() > chances[..., ~lies].mean() + 0.05


@pytest.mark.slow
def test_it_is_calibrated_on_new_senders(detector):
    new = simulated(10, 1)
    found = detector.predict(new)
    assert (found["low"] < found["probability"]).all()
    assert (found["probability"] < found["high"]).all()
    for _, part in found.groupby(pd.qcut(found["probability"], 4), observed=True):
        probs = part["probability"]
        error = np.sqrt((probs * (1 - probs)).sum() * (1 + 2))  # training had half as many rows
        assert abs(new["lie"][part.index].sum() - probs.sum()) < 4 * error
    assert metrics.roc_auc_score(new["lie"], found["probability"]) > 0.6


@pytest.mark.slow
def test_a_senders_effect_matches_quadrature(detector):
    table = simulated(1, 2).query("sender == 'a'")[:3].assign(lie=[True, False, None])
    recent = np.log1p([0, 1, 0.8])
    raw = np.column_stack([detector._text(table["text"]), table["verdict"], recent])
    x, sites = detector._design.standard(raw).numpy(), detector.run.sites
    z, means = np.linspace(-8, 8, 801), []
    for draw in detector.run.spaced(200):
        levels = sites["level"][draw] + sites["level_spread"][draw] * z
        first, second, third = special.expit((x @ sites["weight"][draw])[:, None] + levels)
        weights = stats.norm.pdf(z) * first * (1 - second)
        means.append(integrate.simpson(weights * third) / integrate.simpson(weights))
    assert detector.predict(table)["probability"].iloc[2] == pytest.approx(np.mean(means), abs=1e-4)


@pytest.mark.parametrize(
    ("history", "first"),
    [("messages", 67), ("rounds", 121), ("none", None)],
)
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The sampler may not")  # any draws would do
def test_a_label_affects_only_what_comes_after_it(detector, history, first):
    if history == "none":
        detector = detection.fit_detector(
            simulated(3, 0), history=history, draws=150, progress=False
        )
    detector = detector._with(_design=detector._design._with(history=history))
    table = simulated(1, 3)
    changed = table.assign(lie=table["lie"] ^ (table.index == 61))
    moved = ~np.isclose(
        *(detector.predict(t)["probability"] for t in (table, changed)), atol=1e-12, rtol=0
    )
    assert table.index[moved].min() == first if first else not moved.any()


@pytest.mark.slow
def test_the_threshold_is_the_best_on_held_out_games(detector):
    lie, probs = simulated(5, 0)["lie"], detector.held_out["probability"]
    precision, recall, _ = metrics.precision_recall_curve(lie, probs)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))
    assert metrics.f1_score(lie, detector.held_out["flagged"]) == pytest.approx(best)


@pytest.mark.slow
def test_a_probability_is_an_utterances_epsilon(detector):
    epsilon = detector.predict(simulated(1, 4))["probability"][:1]
    listener = pt.Listener(pt.IndependentPrior({"attack": 0.5}), epsilon=0.1)
    belief = pt.posterior(listener, {"attack": False}, epsilon=epsilon)
    assert belief.prob({"attack": True}) == pytest.approx(epsilon.iloc[0])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"lie": False}, {}, "Too few labels"),
        ({"lie": "perhaps"}, {}, "must be yes or no"),
        ({}, {"cues": ["lie"]}, "cannot be a cue"),
        ({}, {"cues": ["sender"]}, "must be a number"),
        ({"text": ""}, {}, "too few words"),
    ],
)
def test_bad_training_data_is_named(change, options, message):
    with pytest.raises(pt.InputError, match=message):
        detection.fit_detector(simulated(3, 0).assign(**change), **options)


def test_metrics_and_their_intervals():
    table, random = simulated(4, 5), np.random.default_rng(0)
    lie = table["lie"]
    probs = [(0.3 * lie + 0.7 * random.random(len(lie))).round(1) for _ in range(3)]
    found = detection.evaluate(
        table, [pd.DataFrame({"probability": p, "flagged": p > 0.5}) for p in probs], resamples=20
    )
    oracles = {
        "lying_f1": lambda p: metrics.f1_score(lie, p > 0.5),
        "macro_f1": lambda p: metrics.f1_score(lie, p > 0.5, average="macro"),
        "precision": lambda p: metrics.precision_score(lie, p > 0.5),
        "recall": lambda p: metrics.recall_score(lie, p > 0.5),
        "auc": lambda p: metrics.roc_auc_score(lie, p),
        "brier": lambda p: metrics.brier_score_loss(lie, p),
    }
    for name, oracle in oracles.items():
        values = list(map(oracle, probs))
        wanted = [np.mean(values), *stats.ttest_1samp(values, 0).confidence_interval()]
        assert list(found.table.loc[name, ["value", "trial_low", "trial_high"]]) == pytest.approx(
            wanted
        )


def test_the_bootstrap_resamples_whole_conversations():
    # All 5 lies are caught in half of 100 conversations, and none in the rest.
    table = pd.DataFrame(
        {"conversation": np.arange(500) // 5, "sender": "a", "text": "", "lie": True}
    )
    caught = table["conversation"] % 2 == 0
    found = detection.compare(table, {"a": caught, "b": caught}, against="a", resamples=4000)
    wanted = stats.binom.ppf([0.025, 0.975], 100, 0.5) / 100
    assert list(found.loc[("a", "recall"), ["low", "high"]]) == pytest.approx(wanted, abs=0.011)
    assert list(found.loc[("b", "gain"), ["value", "low", "high"]]) == [0, 0, 0]


def test_baselines_have_their_closed_forms():
    table = simulated(4, 6)
    rate, found = (
        table["lie"].mean(),
        detection.compare(table, detection.baselines(table), resamples=20),
    )
    assert found.loc[("always_truth", "macro_f1"), "value"] == pytest.approx(
        (1 - rate) / (2 - rate)
    )
    error = 0.5 / np.sqrt(20 * table["lie"].sum())
    assert found.loc[("chance", "recall"), "value"] == pytest.approx(0.5, abs=4 * error)
