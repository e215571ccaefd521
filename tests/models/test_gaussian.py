"""Stated numbers: a Gaussian prior, the copula, and the speaker who reports his best results."""

import itertools

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from scipy import stats

import palter as pt
from palter._core.tensors import seeded

MEAN = pd.Series({"a": 1.0, "b": 0.0, "c": -2.0})
COV = pd.DataFrame([[1, 0.6, -0.5], [0.6, 2, 0.3], [-0.5, 0.3, 1.5]], MEAN.index, MEAN.index)
PRIOR, SAID = pt.GaussianPrior(MEAN, COV), {"a": 2.5, "b": -1}
WORKED = {
    0: [2.5, -1, -3.4451219512195124],
    0.2: [1.9742379569090864, -0.4802811987836949, -2.8766887246481336],
}
#: By the scores' correlation, the regrets of the trusting and the knowing reader, good to 0.002.
BEST_TWO = {0: (0.033, -0.05), 0.2: (0.102, -0.216), 0.5: (-0.044, -0.502), 0.8: (-0.525, -0.799)}
NAMES = [f"s{i}" for i in range(10)]
OVERALL = pt.EstimateTask(f"({' + '.join(NAMES)}) / 10")


def scores(correlation):
    return pt.GaussianPrior(dict.fromkeys(NAMES, 0), correlation + (1 - correlation) * np.eye(10))


def means(belief):
    return [belief.mean(name) for name in MEAN.index]


def hear(*said, prior=PRIOR, epsilon=0.0, **options):
    return pt.posterior(pt.Listener(prior, epsilon=epsilon, **options), *said)


def components(said, epsilon):
    """The probability, the mean and the covariance given each set of true numbers, by SciPy."""
    found = []
    for size in range(len(said) + 1):
        for true in map(list, itertools.combinations(said, size)):
            values = [said[name] for name in true]
            weight = (1 - epsilon) ** size * epsilon ** (len(said) - size)
            for name in said.keys() - set(true):
                weight *= stats.norm.pdf(said[name], MEAN[name], COV.loc[name, name] ** 0.5)
            if true:
                weight *= stats.multivariate_normal.pdf(values, MEAN[true], COV.loc[true, true])
            gain = COV[true].to_numpy() @ np.linalg.inv(COV.loc[true, true])
            moved = MEAN + gain @ (values - MEAN[true].to_numpy())
            found.append((weight, moved, COV - gain @ COV.loc[true].to_numpy()))
    return [(weight / sum(each[0] for each in found), *rest) for weight, *rest in found]


def conditional_draws(said, epsilon, n=400_000):
    random = np.random.default_rng(1)
    parts = [
        random.multivariate_normal(m, c, round(n * w)) for w, m, c in components(said, epsilon)
    ]
    return pd.DataFrame(np.concatenate(parts), columns=MEAN.index)


def agrees(belief, event, holds):
    error = np.hypot(belief.prob_se(event), holds.std() / len(holds) ** 0.5)
    return abs(belief.prob(event) - holds.mean()) < 4 * error + 5e-4


@pytest.mark.parametrize("epsilon", WORKED)
def test_the_worked_means_are_exact(epsilon):
    belief = hear(SAID, epsilon=epsilon)
    assert means(belief) == pytest.approx(WORKED[epsilon], abs=1e-10)
    assert not belief.approximate


@pytest.mark.parametrize("epsilon", [0, 0.3, 1])
def test_three_numbers_agree_with_a_sum_over_which_are_true(epsilon):
    said = SAID | {"c": 0.25}
    parts, belief = components(said, epsilon), hear(said, epsilon=epsilon)
    assert means(belief) == pytest.approx(sum(w * m for w, m, _ in parts).tolist(), abs=1e-10)
    above = sum(w * stats.norm.sf(-1, m.c, abs(c.c.c) ** 0.5 + 1e-9) for w, m, c in parts)
    assert belief.prob("c >= -1") == pytest.approx(above, abs=5e-4)


def test_numbers_may_come_in_turns_or_after_a_belief():
    apart = hear({"a": 2.5}, {"b": -1}, epsilon=0.2)
    later = hear({"b": -1}, prior=hear({"a": 2.5}, epsilon=0.2), epsilon=0.2)
    assert means(apart) == pytest.approx(WORKED[0.2], abs=1e-10)
    assert means(later) == pytest.approx(WORKED[0.2], abs=1e-10)


def test_a_repeated_number_is_true_and_two_different_ones_are_not_both():
    assert hear({"a": 3}, {"a": 3}, epsilon=0.4).mean("a") == pytest.approx(3)
    assert hear({"a": 3}, {"a": 0}, epsilon=0.5).mean("a") == pytest.approx((3 + 0 + 1) / 3)
    with pytest.raises(pt.ImpossibleUtteranceError):
        hear({"a": 3}, {"a": 0})


@pytest.mark.parametrize("far", [40, 1e6, -1e30])
@pytest.mark.parametrize("epsilon", [0, 0.2])
def test_a_number_far_outside_the_prior_is_heard_exactly(far, epsilon):
    belief = hear({"a": far}, epsilon=epsilon)
    assert belief.mean("c") == pytest.approx(-2 - 0.5 * (1 - epsilon) * (far - 1), rel=1e-9)
    beyond = f"c {'<' if far > 0 else '>'} {-0.25 * far}"
    assert belief.prob(beyond) == pytest.approx(1 - epsilon, abs=1e-6)


def test_the_units_of_a_column_change_no_belief():
    units = pd.Series({"a": 1e6, "b": 1e-5, "c": 1.0})
    scaled = pt.GaussianPrior(MEAN * units, COV * np.outer(units, units))
    belief = hear({n: x * units[n] for n, x in SAID.items()}, prior=scaled, epsilon=0.2)
    assert means(belief) / units.to_numpy() == pytest.approx(WORKED[0.2], abs=1e-9)
    assert belief.prob("c < -3") == pytest.approx(hear(SAID, epsilon=0.2).prob("c < -3"))


def test_a_claim_reweights_draws_from_the_conditional():
    belief, draws = (
        hear({"a": 2.5}, ["b + c >= -2"], epsilon=0.2),
        conditional_draws({"a": 2.5}, 0.2),
    )
    chances = np.where(draws.b + draws.c >= -2, 0.8, 0.2)
    kept = draws[np.random.default_rng(2).random(len(draws)) < chances]
    assert belief.approximate
    assert agrees(belief, "c >= -2", kept.c >= -2)
    assert agrees(belief, "a >= 2", kept.a >= 2)


def test_a_belief_is_sampled_for_a_question_about_two_numbers():
    belief, draws = hear(SAID, epsilon=0.2), conditional_draws(SAID, 0.2)
    with pytest.warns(UserWarning, match="estimate from a sample"):
        assert agrees(belief, "a >= 2 and c <= -3", (draws.a >= 2) & (draws.c <= -3))


@pytest.mark.parametrize("prefers", [True, {"b": False}])
def test_a_knowing_reader_agrees_with_rejection(prefers):
    draws, sign = conditional_draws({"a": 0.2}, 0), 1 if prefers is True else -1
    kept = draws[(sign * draws.b <= 0.2) & (draws.c <= 0.2)]
    belief = pt.posterior(
        pt.Listener(PRIOR, assumes=pt.BestOfSpeaker(1, prefers=prefers)), {"a": 0.2}
    )
    assert agrees(belief, f"b >= {-sign}", kept.b >= -sign)
    assert agrees(belief, "c >= -2", kept.c >= -2)


def test_an_assumed_speaker_must_state_true_numbers():
    honest = pt.Listener(PRIOR, assumes=pt.NoisySpeaker(lie=0, omit=0.5))
    assert means(pt.posterior(honest, SAID)) == pytest.approx(WORKED[0], abs=2e-3)
    with pytest.raises(pt.InputError, match="only true numbers"):
        pt.posterior(honest.replace(assumes=pt.NoisySpeaker(lie=0.1, omit=0.5)), SAID)


@pytest.mark.parametrize("correlation", BEST_TWO)
@pytest.mark.parametrize("knowing", [False, True])
def test_the_best_two_of_ten(correlation, knowing):
    speaker = pt.BestOfSpeaker(2)
    reader = pt.Listener(scores(correlation), epsilon=0, task=OVERALL)
    reader, samples = (reader.replace(assumes=speaker), 1000) if knowing else (reader, 100_000)
    found = pt.expected_regret(reader, speaker, rewards="task", samples=samples)
    assert ("inference_se" in found) == knowing
    error = np.hypot(found.regret_se.item(), found.inference_se.item() if knowing else 0)
    assert abs(found.regret.item() - BEST_TWO[correlation][knowing]) < 3 * error + 0.002


@pytest.mark.slow
@pytest.mark.parametrize("correlation", [0, 0.8])
def test_the_knowing_reader_at_the_default_size(correlation):
    reader = pt.Listener(scores(correlation), assumes=pt.BestOfSpeaker(2), task=OVERALL)
    with pytest.warns(pt.PalterWarning, match="drew 10,000 samples"):
        found = pt.expected_regret(reader, reader.assumes, rewards="task")
    assert found.regret_se.item() < 0.02
    assert abs(found.regret.item() - BEST_TWO[correlation][1]) < 3 * found.regret_se.item() + 0.002


def test_a_linear_function_is_as_exact_as_an_expression():
    reader = pt.Listener(
        PRIOR, epsilon=0.2, task=pt.EstimateTask(lambda s: 1 + s["b"] - 2 * s["c"])
    )
    result = pt.score(reader, {"a": 0, "b": 0, "c": 0}, SAID, rewards="task")
    assert result.decisions[-1] == pytest.approx(1 + WORKED[0.2][1] - 2 * WORKED[0.2][2], abs=1e-9)


def test_accuracy_in_ranks_agrees_with_draws():
    state, ranks = {"a": 0.5, "b": 1, "c": -3}, stats.norm(MEAN, np.sqrt(np.diag(COV))).cdf

    def distance(draws):
        return np.abs(ranks(draws) - ranks(list(state.values()))).mean()

    expected = distance(conditional_draws(SAID, 0.2)) - distance(conditional_draws({}, 0))
    listener = pt.Listener(PRIOR, epsilon=0.2)
    assert pt.score(listener, state, SAID).marginal == pytest.approx(expected, abs=2e-3)
    vacuous = pt.score(listener, state, SAID | {"a + b >= -1000": True})
    assert vacuous.marginal == pytest.approx(expected, abs=2e-3)
    assert pt.score(listener, state, {}).marginal == 0


@pytest.fixture(scope="module")
def table():
    return PRIOR.sample(4000, seed=3)


@pytest.mark.parametrize("epsilon", WORKED)
def test_the_copula_with_normal_marginals_agrees(table, epsilon):
    copula, normal = (pt.fit_prior(table, family) for family in ("copula", "gaussian"))
    found = means(hear(SAID, prior=copula, epsilon=epsilon))
    # The table's own marginals are normal only to about 1/√n.
    assert found == pytest.approx(means(hear(SAID, prior=normal, epsilon=epsilon)), abs=0.06)


def test_a_fit_has_the_weighted_moments(table):
    counts = np.arange(len(table)) % 3 + 1
    fitted = pt.fit_prior(table, "gaussian", weights=counts)
    assert means(fitted) == pytest.approx(np.average(table, 0, counts))
    assert fitted.cov.to_numpy() == pytest.approx(np.cov(table.T, fweights=counts, ddof=0))


def test_empty_cells_are_missing_at_random(table):
    gappy = table.assign(c=table.c.mask(table.a > 1))
    known = gappy.dropna()
    slopes = np.linalg.lstsq(known[["a", "b"]].assign(one=1), known.c)[0]
    expected = table[["a", "b"]].assign(one=1).mean() @ slopes
    assert pt.fit_prior(gappy, "gaussian", missing="allow").mean("c") == pytest.approx(
        expected, abs=1e-5
    )


def test_dependence_scales_the_covariances():
    assert PRIOR.with_dependence(0.5).correlations().a.b == pytest.approx(0.3 / 2**0.5)
    assert hear(SAID, prior=PRIOR.independent()).mean("c") == pytest.approx(-2)
    assert PRIOR.with_dependence(1.2).correlations().a.b > PRIOR.correlations().a.b


def test_a_bayesian_fit_has_the_spread_of_a_mean(table):
    fit = pt.fit_prior(table[:400], "gaussian", bayesian=True, progress=False)
    assert float(fit.idata.posterior.mean_a.std()) == pytest.approx(table.a[:400].sem(), rel=0.1)
    assert np.std([each.mean("a") for each in fit.draws(50)]) == pytest.approx(0.05, rel=0.4)


def test_resampling_and_comparing_take_the_family(table):
    small, speaker = table[:300], pt.BestOfSpeaker(1)
    reader = pt.Listener(
        pt.fit_prior(small, "gaussian"), epsilon=0, task=pt.EstimateTask("a + b + c")
    )
    found = pt.compare_speakers(reader, small, {"best": speaker}, resamples=30).loc["best"]
    truth = pt.expected_regret(reader.replace(prior=PRIOR), speaker, rewards="task").regret.item()
    assert 0 < abs(found.regret - truth) < 3 * found.regret_se < 3 * abs(truth)
    families = pt.compare_priors(table[:600], ["independent", "gaussian", "copula"])
    gaps = families.log_likelihood - families.log_likelihood["copula"]
    assert abs(gaps["gaussian"]) < 0.03 < -gaps["independent"]


def test_the_pyro_programs(table):
    state = {"a": torch.tensor(0.3), "b": torch.tensor(1.0), "c": torch.tensor(-1.0)}
    trace = pyro.poutine.trace(pyro.condition(PRIOR.model, state)).get_trace()
    expected = stats.multivariate_normal.logpdf([0.3, 1, -1], MEAN, COV)
    assert float(trace.log_prob_sum()) == pytest.approx(expected, abs=1e-6)
    speaker = pt.BestOfSpeaker(2, prefers={"c": False})
    assert speaker.model({"a": 0.25, "b": 1, "c": -1}) == {"b": 1, "c": -1}
    states, said = pt.simulate(PRIOR, speaker, 20)
    for (_, row), (_, pitch) in zip(states.iterrows(), said.iterrows(), strict=True):
        assert speaker.prob(row, pitch.dropna()) == 1


def test_the_speaker_passes_over_empty_cells():
    rows = pd.DataFrame({"a": [0.5, np.nan, -9.5], "b": [1.5, 2.5, np.nan], "c": [3.5, -1.5, 4.5]})
    states, said = pt.simulate(rows, pt.BestOfSpeaker(2), 30)
    expected = states.where(states.astype(float).rank(axis=1, ascending=False) <= 2)
    assert said.astype(float).equals(expected.astype(float))


def test_saving(tmp_path, table):
    fitted = pt.fit_prior(table[:50], "gaussian")
    reader = pt.Listener(fitted, assumes=pt.BestOfSpeaker(1, ["a", "b"], {"b": False}))
    audience = pt.Audience({"one": reader, "two": reader.replace(epsilon=0.1)}, [1, 3])
    for number, thing in enumerate([PRIOR, reader, hear(SAID, epsilon=0.2), audience]):
        pt.save(thing, tmp_path / f"{number}.nc")
        assert pt.load(tmp_path / f"{number}.nc") == thing
    assert hear(SAID, epsilon=0.2) != hear(SAID, epsilon=0.3)


def test_the_plot_shows_each_readers_estimate():
    trusting, said = pt.Listener(scores(0.2), epsilon=0, task=OVERALL), {"s0": 1.5, "s1": 1.0}
    readers = {"trusting": trusting, "knowing": trusting.replace(assumes=pt.BestOfSpeaker(2))}
    beliefs = {name: pt.posterior(reader, said) for name, reader in readers.items()}
    ax = pt.plot_belief(beliefs, truth=dict.fromkeys(NAMES, 0.0) | said)
    dots = [line.get_xdata()[0] for line in ax.lines if line.get_marker() == "o"]
    assert dots[:2] == pytest.approx([0, (2.5 + 8 * 0.2 * 2.5 / 1.2) / 10])
    assert dots[2] == pytest.approx(beliefs["knowing"].mean(OVERALL.quantity))
    assert dots[2] < dots[1] - 0.2


def test_the_rows_of_a_sample_refuse_an_exact_number(table):
    rows, row = table[:100], table.iloc[0]
    listener = pt.Listener(pt.fit_prior(rows), epsilon=0.1, task=pt.EstimateTask("c"))
    for attempt in (
        lambda: pt.posterior(listener, {"a": row.a}),
        lambda: pt.posterior(listener, {"a": 0.123}),
        lambda: pt.score_table(listener, rows, rows[["a"]]),
        lambda: pt.expected_regret(listener, pt.BestOfSpeaker(1)),
        lambda: pt.compare_speakers(listener, rows, {"best": pt.BestOfSpeaker(1)}),
        lambda: hear({"a": row.a}, prior=listener.prior.with_dependence(0.5)),
    ):
        with pytest.raises(pt.InputError, match=r"recognise.*range.*'gaussian' or 'copula'"):
            attempt()
    whole = hear({"a": row.a}, prior=pt.fit_prior(rows, population=True))
    assert whole.mean("c") == pytest.approx(row.c)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: pt.GaussianPrior({"a": 0, "b": 0}, [[1, 0.5], [0.2, 1]]), "symmetric"),
        (lambda: pt.GaussianPrior({"a": 0, "b": 0}, [[1, 2], [2, 1]]), "positive definite"),
        (lambda: pt.GaussianPrior({"a": 0, "b": 0}, [[1, 1], [1, 1]]), "'a'.*'b'"),
        (lambda: pt.GaussianPrior({"a": 0, "b": 0}, [[1, 0], [0, 0]]), "'b' has no variance"),
        (lambda: pt.GaussianPrior(MEAN.rename({"c": "d"}), COV), "cov has 'c'"),
        (lambda: pt.GaussianPrior(MEAN, np.eye(2)), "3 rows"),
        (lambda: pt.GaussianPrior(MEAN, COV.mask(COV == 2)), "finite numbers, not nan"),
        (lambda: pt.GaussianPrior(MEAN, COV, features={"a": [0, 1, 2]}), "same names as mean"),
        (lambda: hear(SAID, epsilon=pyro.distributions.Beta(1.0, 9.0)), "cannot learn ε"),
        (lambda: pt.BestOfSpeaker(1).model({"a": torch.tensor(2)}), "features=prior.features"),
        (lambda: pt.fit_prior(PRIOR.sample(9).assign(kind=list("xyz") * 3), "gaussian"), "'kind'"),
        (lambda: pt.fit_prior(PRIOR.sample(3), "gaussian"), "more rows"),
        (lambda: pt.simulate(PRIOR, pt.BestOfSpeaker(4), 1), "k is 4.*only 3"),
        (lambda: pt.BestOfSpeaker(2, among=["a"]), "k is 2"),
        (lambda: pt.simulate(PRIOR, pt.BestOfSpeaker(1, among=["z"]), 1), "'z'"),
        (lambda: pt.BestOfSpeaker(1, prefers="low"), "prefers"),
        (lambda: hear({"a": float("inf")}), "inf"),
        (lambda: pt.score(pt.Listener(PRIOR, epsilon=0), MEAN, SAID, rewards="log"), "no meaning"),
    ],
)
def test_bad_input_names_its_cause(attempt, cause):
    with pytest.raises(pt.InputError, match=cause):
        attempt()


def test_labels_are_matched_by_name():
    assert pt.GaussianPrior(MEAN, COV.iloc[::-1, [1, 0, 2]]) == PRIOR
    assert pt.GaussianPrior(MEAN.to_dict(), COV.to_dict()) == PRIOR


def test_too_many_doubted_numbers_are_refused_at_once():
    names = [f"x{i}" for i in range(40)]
    prior = pt.GaussianPrior(dict.fromkeys(names, 0), 0.5 + 0.5 * np.eye(40))
    said = dict.fromkeys(names[1:], 1.0)
    assert hear(said, prior=prior).mean("x0") == pytest.approx(39 / 40)
    with pytest.raises(pt.TooLargeError, match="39 numbers"):
        hear(said, prior=prior, epsilon=0.1)


def test_the_other_verbs_hear_numbers():
    listener, state = pt.Listener(PRIOR, epsilon=0, task=pt.EstimateTask("c")), SAID | {"c": -2}
    parts = pt.spillover(listener, state, SAID)["task"]
    assert parts.tolist() == pytest.approx([0, *[(WORKED[0][2] + 2) ** 2] * 2])
    heard = pt.score(listener, state, SAID).regrets
    told = pt.score_belief(listener, state, pt.posterior(listener, SAID))
    assert told.to_dict() == pytest.approx(dict(heard), abs=3e-3)  # from 40,000 draws
    speaker = pt.BestOfSpeaker(1)
    listed, drawn = (
        pt.expected_regret(listener, speaker, rewards="task", method=method)
        for method in ("exact", "monte_carlo")
    )
    error = np.hypot(listed.inference_se.item(), drawn.regret_se.item())
    assert abs(listed.regret.item() - drawn.regret.item()) < 4 * error


def weighted_means(listener, *said, n=40_000):
    """The posterior means and their errors, by Pyro's importance sampling of the program."""
    with seeded(0), pyro.plate("particles", n):
        trace = pyro.poutine.trace(listener.model).get_trace(*said)
    trace.compute_log_prob()
    weights = sum(trace.nodes[name]["log_prob"] for name in trace.observation_nodes).softmax(0)
    draws = torch.stack([each.expand(n) for each in trace.nodes["_RETURN"]["value"].values()])
    found = draws @ weights
    return found.numpy(), ((draws - found[:, None]) ** 2 @ weights**2).sqrt().numpy()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"epsilon": 0}, [SAID]),
        ({"epsilon": {"a": 0.2, "b": 0.6, "c": 1}}, [SAID | {"c": 0.5}]),
        ({"epsilon": 0.3}, [{"b": 2.0, "c": -1.0}, {"b": -1.0}, {"c": -1.0}]),
        ({"epsilon": 0.1}, [{"a": 2.5, "b + c > 0": True}]),
        ({"epsilon": 0.1, "vocabulary": pt.Claims(["b > 1", "c < -2"])}, [["b > 1"]]),
        ({"assumes": pt.BestOfSpeaker(1)}, [{"b": 0.5}]),
    ],
)
def test_a_listeners_program_gives_the_posterior(options, said):
    listener = pt.Listener(PRIOR, **options)
    found, errors = weighted_means(listener, *said)
    assert (abs(found - means(pt.posterior(listener, *said))) < 4 * errors + 0.005).all()
    assert errors.max() < 0.03


def test_a_listeners_program_refuses_numbers_that_it_cannot_hear():
    with pytest.raises(pt.ImpossibleUtteranceError, match="'a'"):
        pt.Listener(PRIOR, epsilon=0).model({"a": 1}, {"a": 2})
    with pytest.raises(pt.InputError, match="fixed epsilon"):
        pt.Listener(PRIOR, assumes=pt.PyroSpeaker(lambda state: state)).model({"a": 1})


def test_the_best_of_speaker_reads_positions_gaps_and_yes_or_no():
    speaker, features = pt.BestOfSpeaker(1), {"a": [5, 6, 7], "b": [1, 2, 3]}
    assert speaker.model({"a": torch.tensor(0), "b": torch.tensor(2)}, features=features) == {
        "a": 5
    }
    assert speaker.prob({"a": 0.2, "b": 0.5, "new": np.True_}, {"a": None, "b": 0.5}) == 1


def test_a_speakers_program_takes_gaussian_sites_for_numbers():
    speaker = pt.NoisySpeaker(vocabulary=pt.Claims(["a > 1"]))
    state = dict.fromkeys(MEAN.index, torch.tensor(1.5))
    assert speaker.model(state, features=PRIOR.features) == {"a > 1": True}


def test_epsilon_is_fitted_to_beliefs_about_stated_numbers():
    said = [{"a": PRIOR.features["a"][i], "b": PRIOR.features["b"][900]} for i in (300, 1900)]
    exact = [sum(w * m["c"] for w, m, _ in components(each, 0.3)) for each in said]
    beliefs = pd.DataFrame({"c": np.add.outer([-0.01, 0.01] * 5, exact).ravel()})
    listener = pt.Listener(PRIOR, epsilon=0.1)
    fit = pt.fit_listener(listener, said * 10, beliefs=beliefs, progress=False)
    assert fit.listener.epsilon == pytest.approx(0.3, abs=0.005)


def test_a_number_that_comes_as_a_tensor_is_that_number():
    reader = pt.Listener(pt.GaussianPrior({"a": 0, "b": 0}, [[1, 0.5], [0.5, 1]]), epsilon=0)
    assert pt.posterior(reader, {"a": torch.tensor(1.0)}).mean("b") == pytest.approx(0.5)
    assert pt.posterior(reader, {"a": torch.tensor([0.93])}).said == ({"a": 0.93},)
