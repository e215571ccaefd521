"""The ArviZ layer. CI runs this file under both 0.23 and 1.x."""

import arviz as az
import numpy as np
import pytest
from scipy import special

import palter as pt
from palter._core.arviz_adapter import smoothed

import brute_force as bf
import zoo

WORLD = zoo.PRIORS["table"][0]
STATES, SAID = pt.simulate(WORLD, zoo.self_serving(0.3, 0.5)[0], 200)
STATES.index = SAID.index = [f"sale {i}" for i in range(200)]


@pytest.fixture(scope="module")
def noisy():
    return pt.fit_speaker(STATES, SAID, draws=120, warmup=40)


def channel(states=STATES, said=SAID, **options):
    return pt.fit_speaker(states, said, "channel", method="exact", **options)


def elpd(fit):
    result = az.loo(fit.idata)
    return result.elpd_loo if az.__version__.startswith("0.") else result.elpd


def test_the_container_is_arvizs_own(noisy):
    assert type(noisy.idata).__name__ == ("InferenceData" if az.__version__ < "1" else "DataTree")
    summary = az.summary(noisy.idata, round_to="none")
    assert summary.loc["lie", "mean"] == pytest.approx(noisy.summary()["mean"]["lie"])
    assert not noisy.idata["sample_stats"]["diverging"].any()
    assert "channel[big, True, False]" in az.summary(channel().idata).index


def test_pointwise_log_likelihood(noisy):
    drawn = noisy.idata["posterior"].sel(chain=1, draw=7)
    twin = bf.noisy(zoo.FEATURES, float(drawn["lie"]), float(drawn["omit"]))
    row = STATES.iloc[3].to_dict(), SAID.iloc[3].dropna().to_dict()
    stored = noisy.idata["log_likelihood"]["said"].sel(chain=1, draw=7, row="sale 3")
    assert float(stored) == pytest.approx(np.log(bf.likelihood(twin, *row)))


def test_loo_is_exact_leave_one_out_and_picks_the_right_family(noisy):
    exact = 0.0
    for name, values in zoo.FEATURES.items():
        said = SAID[name].astype(str).fillna("omitted")
        same = said.groupby([STATES[name], said], observed=True).transform("size")
        rows = said.groupby(STATES[name], observed=True).transform("size")
        exact += np.log(same / (rows - 1 + len(values) + 1)).sum()
    estimates = [elpd(channel(seed=seed)) for seed in range(5)]
    assert np.mean(estimates) == pytest.approx(exact, abs=4 * np.std(estimates, ddof=1))
    assert az.compare({"noisy": noisy.idata, "channel": channel().idata}).index[0] == "channel"


def test_predictive_draws_are_the_same_however_they_are_read():
    idata = channel(draws=20).idata
    said = idata["posterior_predictive"]["said"]
    part = said.isel(chain=2, draw=[5, 1], row=slice(50, 60), about=1).values
    assert (part == said.values[2, [5, 1], 50:60, 1]).all()
    observed = idata["observed_data"]["said"]
    assert (observed.sel(about="big") == -1).values.tolist() == SAID["big"].isna().tolist()
    shares = (said == -1).mean(["row", "about"])
    assert abs(shares.mean() - (observed == -1).mean()) < 2 * shares.std()


def test_a_long_log_is_computed_only_where_it_is_read():
    states, said = pt.simulate(WORLD, pt.NoisySpeaker(lie=0.1), 300_000)
    fit = channel(states, said)
    logs = fit.idata["log_likelihood"]["said"]
    last = special.logsumexp(logs.isel(row=slice(-3, None)).values, (0, 1)) - np.log(1000)
    assert last == pytest.approx(fit.log_likelihood(states[-3:], said[-3:]).to_numpy())
    with pytest.raises(pt.TooLargeError, match="Read a part"):
        _ = logs.values


def test_conditions_share_one_container():
    fit = channel(by=np.arange(200) % 3, draws=20)
    assert fit.idata["posterior"]["condition"].values.tolist() == [0, 1, 2]
    for group in ("log_likelihood", "posterior_predictive", "observed_data"):
        own = fit[1].idata[group]["said"]
        assert (fit.idata[group]["said"].sel(row=own["row"]).values == own.values).all()


def test_priors_and_listeners_have_containers_too():
    fits = {
        f: pt.fit_prior(pt.datasets.ames().iloc[:400, :4], f, bayesian=True, draws=100)
        for f in ("tree", "independent")
    }
    assert az.compare({name: fit.idata for name, fit in fits.items()}).index[0] == "tree"
    listener = pt.Listener(WORLD, epsilon=0.1)
    beliefs = STATES[["big"]] * 0.6 + 0.2
    fit = pt.fit_listener(listener, SAID, beliefs=beliefs)
    assert list(az.summary(fit.idata).index) == ["epsilon", "belief_noise"]
    assert np.isfinite(elpd(fit))


def test_the_container_can_be_written(tmp_path):
    channel(draws=20).idata.to_netcdf(str(tmp_path / "fit.nc"))
    assert az.from_netcdf(str(tmp_path / "fit.nc"))["posterior_predictive"]["said"].ndim == 4


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_smoothing_finds_the_shape_of_the_weights_tail(shape):
    logs = -shape * np.log((np.arange(4000) + 0.5) / 4000)
    weights, found = smoothed(logs)
    assert found == pytest.approx(shape, abs=0.05)
    assert np.exp(weights).sum() == pytest.approx(1)
    assert np.ptp((weights - logs)[200:]) < 1e-9
