"""Whatever can be saved comes back equal and gives the same numbers, however often it is saved."""

import datetime as dt
import os
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import xarray as xr

import palter as pt

DAYS = pd.date_range("2024-03-30", periods=3)
VALUES = {
    "bins": list(pd.interval_range(0.5, 2.0, 3, closed="left")),
    "timestamps": list(DAYS + pd.Timedelta(1, "ns")),
    "zoned": list(DAYS.tz_localize("Europe/Paris")),
    "bins of dates": list(pd.interval_range(DAYS[0], periods=3)),
    "months": list(pd.period_range("2024-11", periods=3, freq="M")),
    "durations": [pd.Timedelta(1, "ns"), dt.timedelta(days=-2), pd.Timedelta("3h")],
    "numpy dates": list(DAYS.to_numpy()),
    "dates": [dt.date(1, 1, 1), dt.time(9, 30), dt.datetime(2024, 5, 1, 8, tzinfo=ZoneInfo("UTC"))],
    "exact numbers": [Decimal("0.10"), Fraction(1, 3), 10**30],
    "containers": [(1, ("a", 2.5)), frozenset({1, 2}), b"\xff"],
    "text": ["a/b", "nul\0inside", " é "],
}
NAMES = ["km/h", "two words", "a.b", "ε", "_x", "50%", "a\tb", "coordinates", "km_h"]
COIN = pt.IndependentPrior({"a": 0.5})


@pytest.fixture
def twice(tmp_path):
    def copies(thing):
        for _ in range(2):
            pt.save(thing, tmp_path / "thing.nc")
            yield (thing := pt.load(tmp_path / "thing.nc"))

    return copies


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(VALUES)))
def test_nouns_with_any_values(seed, kind, twice):
    random, values = np.random.default_rng(seed), VALUES[kind]
    name = str(random.choice(NAMES))
    prior = pt.TablePrior({name: values, "b": [False, True]}, random.dirichlet(np.ones(6)))
    listener = pt.Listener(prior, epsilon=0.2, task=pt.AcceptTask({name: values[1]}, baseline=0.4))
    said = {name: values[2]}
    nouns = pt.Draws([prior, pt.posterior(listener, said)])
    for loaded in twice(nouns):
        assert loaded == nouns
        assert repr(loaded[0].features) == repr(prior.features)
        assert loaded[1].table().tolist() == pytest.approx(nouns[1].table().tolist(), abs=1e-14)
    for loaded in twice(listener):
        assert loaded == listener


def random_nouns(random):
    """A listener, and speakers and a plan of every kind that needs no fit."""
    features = {"a": [False, True], "b": list(random.permutation(["x", "y", "z"]))}
    prior = pt.FactorPrior(features, {("b", "a"): random.random((3, 2))})
    task = pt.AcceptTask({"a": True, "b": "y"}, baseline=random.random())
    policy = pt.SoftmaxPolicy(random.uniform(0.1, 1))
    listener = pt.Listener(prior, epsilon=random.uniform(0, 0.4), task=task, policy=policy)
    lie, omit = random.uniform(0, 0.5, 2)
    rules = {"truthful": bool(random.integers(2)), "budget": int(random.integers(1, 3))}
    channels = {n: random.dirichlet(np.ones(len(v) + 1), len(v)) for n, v in features.items()}
    speakers = [
        pt.NoisySpeaker(lie={"a": lie, "b": omit}, omit=omit),
        pt.SelfServingSpeaker(prefers={"a": True, "b": "z"}, lie=lie, omit=omit),
        pt.ChannelSpeaker(channels),
        pt.TableSpeaker(features, [{}, {"b": "x"}], random.dirichlet([1, 1], 6)),
        pt.StrategicSpeaker(listener, rationality=5 * omit, lie_cost=lie),
        pt.best_speaker(listener, "max_regret", reward="log", **rules),
        pt.best_speaker(listener, rationality=5 * lie, **rules),
    ]
    crowd = pt.SpeakerPopulation(speakers[:4], random.random(4))
    plan = pt.plan(
        [listener, listener.replace(assumes=speakers[0])],
        turns=2,
        weights=random.random(2),
        questions=["b", None],
        discount=random.random(),
        **rules,
    )
    return listener, [*speakers, crowd], plan


@pytest.mark.parametrize("seed", range(4))
def test_random_speakers_and_plans(seed, twice):
    listener, speakers, plan = random_nouns(np.random.default_rng(seed))
    state = listener.prior.sample(1, seed=seed).iloc[0]
    regrets = pt.sweep(listener, dict(enumerate(speakers)))
    for heard_by, loaded in zip(twice(listener), twice(pt.Draws(speakers)), strict=True):
        assert (heard_by, list(loaded)) == (listener, speakers)
        xr.testing.assert_allclose(pt.sweep(heard_by, dict(enumerate(loaded))), regrets, 0, 1e-13)
    for loaded in twice(plan):
        assert loaded == plan
        assert loaded.value(state) == pytest.approx(plan.value(state), abs=1e-13)


@pytest.mark.parametrize("kind", ["bins", "zoned", "months"])
def test_fits_with_any_values_and_row_labels(kind, twice):
    values = VALUES[kind]
    states = pd.DataFrame({"x/y": values * 4}, index=pd.date_range("2024", periods=12))
    few = {"chains": 2, "draws": 10}
    by_speaker = pt.fit_speaker(states, states, "table", **few)
    for fit in (pt.fit_prior(states, bayesian=True, **few), by_speaker):
        assert all(loaded == fit for loaded in twice(fit))


@pytest.mark.parametrize("seed", range(12))
def test_random_beliefs(seed, twice):
    random = np.random.default_rng(seed)
    prior = pt.IsingPrior({"a": random.normal(), "b": 0.0}, {("a", "b"): random.normal()})
    speaker = pt.NoisySpeaker(lie=0.2, omit=0.3)
    trust = [{"epsilon": 0.1}, {"epsilon": dist.Beta(1.0, 9.0)}, {"assumes": speaker}][seed % 3]
    given = [None, 1e-30, {"a": 0.3, "b": 0.7}, iter(random.random(2))][seed % 4]
    belief = pt.posterior(
        pt.Listener(prior, **trust),
        {"a": True},
        {"a": bool(seed % 2), "b": False},
        epsilon=None if "assumes" in trust else given,
        questions=["b", None] if seed > 4 else None,
        engine=pt.MCMC(seed=seed, draws=20, warmup=20) if seed in (0, 2) else "auto",
    )
    for loaded in twice(belief):
        assert loaded == belief
        assert loaded.approximate == belief.approximate
        assert loaded.marginals().tolist() == belief.marginals().tolist()
        assert loaded.prob_se({"b": True}) == belief.prob_se({"b": True})


def test_a_given_epsilon_outlasts_the_listeners_prior_on_it(twice):
    listener = pt.Listener(COIN, epsilon=dist.Beta(2.0, 8.0))
    for loaded in twice(pt.posterior(listener, {"a": False}, epsilon=0.35)):
        assert loaded.prob({"a": True}) == pytest.approx(0.35)


def test_beliefs_differ_by_more_than_their_marginals():
    prior = pt.IndependentPrior({"a": 0.5, "b": 0.5})
    words = pt.Vocabulary({"unlike": lambda state: state["a"] != state["b"]})

    def belief(epsilon):
        return pt.posterior(pt.Listener(prior, epsilon=epsilon, vocabulary=words), "unlike")

    assert belief(0.25) == belief(0.25) != belief(0.75)
    assert len({belief(0.25), belief(0.25), belief(0.75)}) == 2


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(VALUES)))
def test_datasets_with_any_names_labels_and_attributes(seed, kind, twice):
    random = np.random.default_rng(seed)
    across, down, result, note = map(str, random.choice(NAMES, 4, replace=False))
    labels = pd.Index(VALUES[kind], dtype=object if kind == "text" else None, tupleize_cols=False)
    attrs = {"seed": 2**70, "tails": True, "note": None, "format_version": "mine", "a/b": ""}
    dataset = xr.Dataset(
        {result: ((across, down), random.random((3, 2)), {"units": "days", "scale_factor": 2})},
        {across: labels, down: [True, False], note: "one label"},
        attrs,
    )
    for loaded in twice(dataset):
        xr.testing.assert_identical(loaded, dataset)


def test_sweeps_that_were_loaded_and_then_reshaped(twice):
    def loaded(label, epsilon):
        options = {"setup": lambda **_: {}, "over": {"cost/unit": [epsilon]}}
        return next(twice(pt.sweep(listener, {label: pt.NoisySpeaker()}, **options)))

    listener = pt.Listener(COIN, epsilon=0.1)
    parts = [loaded("x", 1), loaded("a longer label", 1.5)]
    joined = xr.concat(parts, "speaker", join="outer")
    binned = joined.groupby_bins("cost/unit", [0, 1, 2]).mean()
    for dataset in (
        joined,
        binned,
        joined.stack(pair=["speaker", "reward"]),
        joined.isel(speaker=1),
    ):
        for again in twice(dataset):
            xr.testing.assert_identical(again, dataset)


def test_ordered_categories_keep_their_order(twice):
    sizes = pd.CategoricalIndex(["small", "big"], ["small", "medium", "big"], ordered=True)
    dataset = xr.Dataset({"n": ("size", [1, 2])}, {"size": sizes})
    for loaded in twice(dataset):
        pd.testing.assert_index_equal(loaded.indexes["size"], dataset.indexes["size"])


def test_a_stale_encoding_is_not_applied(twice):
    dataset = xr.Dataset(coords={"cost": [0.25, 1.5]})
    dataset["cost"].encoding["dtype"] = np.dtype("int64")
    assert next(twice(dataset))["cost"].values.tolist() == [0.25, 1.5]


WRITERS = """
import pathlib, resource, numpy as np, pandas as pd, palter as pt
from palter._core.store import Store
from palter.io import files, sheets

def noise(n):
    return np.random.default_rng(0).random(n)

writers = {
    "a.nc": lambda n, path: pt.save(pd.DataFrame({"x": noise(n)}).to_xarray(), path),
    "a.csv": lambda n, path: files.write_csv(pd.DataFrame({"x": noise(n)}), path),
    "a.xlsx": lambda n, path: sheets.write_sheet(pd.DataFrame({"x": noise(n)}), path, True),
    "a.jsonl": lambda n, path: sheets.append({"x": noise(n).tolist()}, path),
    "a.db": lambda n, path: Store(path, "cache").keep(str(n), noise(n)),
}
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))
for name, write in writers.items():
    write(2, name)
    old = pathlib.Path(name).read_bytes()
    try:
        write(5000, name)
    except pt.FileError:
        print(name, pathlib.Path(name).read_bytes() == old)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.slow
def test_a_full_disk_is_a_file_error_that_leaves_the_old_file(tmp_path):
    run = subprocess.run(
        [sys.executable, "-B", "-c", WRITERS], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert sorted(run.stdout.splitlines()) == sorted(f"{p.name} True" for p in tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs pipes and modes")
def test_saving_keeps_a_files_mode_and_replaces_nothing_but_files(tmp_path):
    (tmp_path / "private.nc").touch(0o600)
    pt.save(COIN, tmp_path / "private.nc")
    assert (tmp_path / "private.nc").stat().st_mode & 0o777 == 0o600
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(pt.FileError, match="not a file"):
        pt.save(COIN, tmp_path / "pipe")
