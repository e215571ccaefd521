"""Monte Carlo's quick paths and its variance reduction, against exact values and plain NumPy."""

import itertools

import numpy as np
import pyro.distributions as dist
import pytest
from scipy import stats

import palter as pt
from palter.regret import expectation

GAPPY = pt.datasets.ames_sales().iloc[::20][
    ["living_area", "rooms", "frontage", "quiet", "building"]
]
SALES = GAPPY.dropna()
CLAIMS = pt.Claims(["rooms >= 7", "frontage < 60", "quiet", "building == detached"])
TASK = pt.AcceptTask(["living_area >= 1500"], baseline=0.55)
BUYER = pt.Listener(pt.fit_prior(SALES), epsilon=0.1, task=TASK, vocabulary=CLAIMS)
NOISY = pt.NoisySpeaker(lie=0.2, omit=0.4, vocabulary=CLAIMS)
SAMPLED = {"method": "monte_carlo", "progress": False}
REDUCED = SAMPLED | {"variance_reduction": True}


@pytest.mark.filterwarnings("ignore:The listener thought")
@pytest.mark.parametrize("table", [SALES, GAPPY], ids=["filled", "gaps"])
@pytest.mark.parametrize("samples", [5, 400])
def test_a_grid_of_epsilon_gives_what_each_epsilon_gives_alone(table, samples):
    buyer = BUYER.replace(prior=pt.fit_prior(table, missing="allow"))
    options = {"samples": samples, "tails": True, "world": table, **SAMPLED}
    grid = pt.sweep(buyer, NOISY, epsilon=[0, 0.1, 0.5, 0.8, 1], engine="rows", **options)
    for epsilon in grid["epsilon"].values:
        alone = pt.expected_regret(
            buyer.replace(epsilon=epsilon), NOISY, engine="mixture", **options
        )
        for name in ("regret", "harm", "impossible"):
            np.testing.assert_allclose(grid[name].sel(epsilon=epsilon), alone[name], atol=1e-12)


@pytest.mark.parametrize("engine", ["rows", "mixture"])
def test_the_marginal_regret_of_one_row_is_its_gain_in_distance(engine):
    weights, row = np.where(SALES["rooms"] >= 7, 0.9, 0.1), 3
    distance = 0.0
    for name, column in SALES.items():
        places = (
            (column.rank() - 0.5) / len(column) if name in {"living_area", "frontage"} else None
        )
        distance += column != column.iloc[row] if places is None else abs(places - places.iloc[row])
    expected = (np.average(distance, weights=weights) - distance.mean()) / SALES.shape[1]
    found = pt.score(BUYER, SALES.iloc[row], ["rooms >= 7"], engine=engine)
    assert found.marginal == pytest.approx(expected, abs=1e-12)


HOUSES = pt.fit_prior(pt.datasets.ames()[["large", "modern", "quiet"]])
PLAIN = pt.Listener(HOUSES, epsilon=0.2, task=pt.AcceptTask(["large"], baseline=0.55))
PROBLEMS = {
    "claims": (BUYER, NOISY, None),
    "a table with gaps": (BUYER.replace(prior=pt.fit_prior(GAPPY, missing="allow")), NOISY, GAPPY),
    "the best seller": (BUYER, pt.best_speaker(BUYER, truthful=True, budget=1), None),
    "features": (PLAIN, pt.SelfServingSpeaker(prefers=True, lie=0.5, omit=0.5), None),
    "a population": (
        PLAIN,
        pt.SpeakerPopulation.from_family(pt.NoisySpeaker, lie=dist.Beta(1.0, 3.0), samples=40),
        None,
    ),
}


@pytest.mark.parametrize("problem", PROBLEMS)
def test_variance_reduction_finds_the_exact_value_with_a_smaller_error(problem):
    listener, speaker, world = PROBLEMS[problem]
    options = {"world": world, "tails": True}
    exact = pt.expected_regret(listener, speaker, method="exact", **options)
    plain = pt.expected_regret(listener, speaker, samples=2048, **options, **SAMPLED)
    found = pt.expected_regret(listener, speaker, samples=2048, **options, **REDUCED)
    for name in ("regret", "harm", "p_deceptive", "p_misleading_truth"):
        assert (abs(found[name] - exact[name]) <= 4.5 * found[f"{name}_se"] + 1e-12).all()
    assert (found["regret_se"] < plain["regret_se"] / 3**0.5).sel(reward="task")


@pytest.mark.slow
def test_intervals_with_variance_reduction_cover_95_percent():
    covered, above_the_least = [], []
    for seed in range(400):
        random = np.random.default_rng(seed)
        listener, _, world = PROBLEMS[["claims", "a table with gaps", "features"][seed % 3]]
        lie, omit, epsilon = random.uniform(0.05, 0.45, 3)
        nouns = (
            listener.replace(epsilon=epsilon),
            pt.NoisySpeaker(lie=lie, omit=omit, vocabulary=listener.vocabulary),
        )
        options = {"world": world, "rewards": ["task", "marginal", "relevant"]}
        exact = pt.expected_regret(*nouns, method="exact", **options)["regret"]
        found = pt.expected_regret(*nouns, samples=1000, seed=seed, **options, **REDUCED)
        covered.append(abs(found["regret"] - exact) <= 1.96 * found["regret_se"] + 1e-12)
        above_the_least.append(found["regret_se"] > 1 / 1000)
    assert np.mean(covered) >= 0.93
    assert np.array(covered)[np.array(above_the_least)].mean() < 1


def test_variance_reduction_reaches_a_target_and_has_a_checkpoint_of_its_own(tmp_path):
    found = pt.expected_regret(BUYER, NOISY, target_se=1e-4, rewards="task", **REDUCED)
    assert found["regret_se"] <= 1e-4
    pt.sweep(BUYER, NOISY, samples=100, checkpoint=tmp_path / "sweep.db", **SAMPLED)
    with pytest.raises(pt.FileError, match="other settings"):
        pt.sweep(BUYER, NOISY, samples=100, checkpoint=tmp_path / "sweep.db", **REDUCED)


def test_a_number_of_samples_that_falls_by_itself_is_announced(monkeypatch):
    monkeypatch.setattr(expectation, "_MUCH_WORK", 0)
    with pytest.warns(pt.PalterWarning, match="drew 100 samples"):
        pt.expected_regret(BUYER, NOISY, **SAMPLED)
    assert pt.expected_regret(BUYER, NOISY, samples=100, **SAMPLED).attrs["samples"] == 100


def dense(coupling):
    names = [f"x{i}" for i in range(30)]
    prior = pt.IsingPrior(
        dict.fromkeys(names, 0.0), dict.fromkeys(itertools.combinations(names, 2), coupling)
    )
    return pt.Listener(prior, epsilon=0.1)


@pytest.mark.parametrize(("coupling", "short"), [(0.015, True), (0.04, False)])
@pytest.mark.filterwarnings("ignore:The sampler may not")
def test_chains_are_short_only_under_weak_couplings(coupling, short):
    """With equal couplings, a posterior is an integral over one shared field."""
    listener, samples = dense(coupling), 200
    assert listener.prior._joint.for_averaging().gibbs.brief == short
    speaker = pt.NoisySpeaker(omit=0.9)
    found = pt.expected_regret(listener, speaker, samples=samples, rewards="marginal", **SAMPLED)

    random, shared = np.random.default_rng(0), np.linspace(-4, 4, 161)[:, None, None]
    weights = stats.norm.pdf(shared, 0, coupling**0.5)
    prior = (weights * np.cosh(shared) ** 30).ravel()
    fields = random.choice(shared.ravel(), (4000, 1), p=prior / prior.sum())
    spins = np.where(random.random((4000, 30)) < (1 + np.tanh(fields)) / 2, 1, -1)
    total = shared + spins * (random.random(spins.shape) > 0.9) * np.log(9) / 2
    after = weights * np.cosh(total).prod(-1, keepdims=True)
    regrets = -((after * np.tanh(total)).sum(0) / after.sum(0) * spins).mean(1) / 2
    error = np.sqrt(found["regret_se"] ** 2 + found["inference_se"] ** 2 + regrets.var() / 4000)
    assert abs(found["regret"] - regrets.mean()) < 4 * error
    assert found["inference_se"] < found["regret_se"]


@pytest.mark.parametrize("reduced", [False, True])
def test_the_error_allows_for_an_event_that_was_never_drawn(reduced):
    prior = pt.IndependentPrior({"flood": 1e-5, "tidy": 0.5})
    buyer = pt.Listener(prior, epsilon=0, task=pt.AcceptTask(gain="1 - 5000 * flood"))
    options = {"rewards": "task", "samples": 1024, "variance_reduction": reduced}
    found = pt.expected_regret(buyer, pt.NoisySpeaker(), **options, **SAMPLED)
    assert found["regret"].item() == 0
    assert 1.96 * found["regret_se"].item() > 4999e-5
