"""A network as a speaker: its probabilities against listed utterances, its gradient and its fit."""

import copy
import itertools
import json
import math

import arviz as az
import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.nn import PyroModule, PyroSample
from torch import nn

import palter as pt

from stored import TESTS

TABLE = pd.DataFrame(
    {
        "rooms": [3, 5, 7, 8, 4, 9, 6, 7],
        "roof": ["tile", "slate", "tile", "thatch", "slate", "tile", "thatch", "slate"],
        "quiet": [True, False, True, True, False, False, True, False],
        "good": [False, False, True, True, False, True, True, False],
    }
)
TRUTH = {
    "rooms >= 5": lambda row: row["rooms"] >= 5,
    "rooms >= 8": lambda row: row["rooms"] >= 8,
    "quiet": lambda row: row["quiet"],
}
CLAIMS = pt.Claims(list(TRUTH))
PRIOR = pt.fit_prior(TABLE, "rows")
TASK = pt.AcceptTask(["good"], baseline=(0, 1))
BUYER = pt.Listener(PRIOR, epsilon=0.1, task=TASK, vocabulary=CLAIMS)
INPUTS = ["rooms", "roof", "quiet"]
QUICK = {"method": "svi", "steps": 100, "chains": 2, "draws": 10, "progress": False}
untidy = pytest.mark.filterwarnings("ignore:SVI was still", "ignore:The sampler may not")


def layer(inputs, outputs, kind=nn.Linear):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return kind(inputs, outputs)


def seen(row):
    roof = [row["roof"] == each for each in PRIOR.features["roof"]]
    return np.array([row["rooms"], *roof, row["quiet"]], float)


def chances(logits, row, budget=1, truthful=False, denials=False, per_feature=3):
    """Each allowed utterance with its probability. The logits of denials come last."""
    found = []
    for values in itertools.product([None, True, False][: 2 + denials], repeat=len(TRUTH)):
        said = {c: v for c, v in zip(TRUTH, values, strict=True) if v is not None}
        lies = any(TRUTH[claim](row) != value for claim, value in said.items())
        spread = sum("rooms" in claim for claim in said) <= per_feature
        if len(said) <= (budget or 3) and spread and not (truthful and lies):
            columns = [list(TRUTH).index(c) + 3 * (not v) for c, v in said.items()]
            found.append((said, math.exp(sum(logits[i % len(logits)] for i in columns))))
    return [(said, weight / sum(w for _, w in found)) for said, weight in found]


LIMITS = [
    (3, {}),
    (3, {"budget": 2, "truthful": True}),
    (3, {"budget": None, "denials": True}),
    (6, {"budget": 2, "denials": True}),
    (6, {"budget": 2, "denials": True, "per_feature": 1}),
]


@pytest.mark.parametrize(("width", "limits"), LIMITS, ids=str)
def test_it_is_a_softmax_over_the_allowed_utterances(width, limits):
    network, expected = layer(5, width), 0.0
    speaker = pt.TorchSpeaker(network, INPUTS, CLAIMS, **limits)
    for _, row in TABLE.iterrows():
        logits = network.weight.numpy(force=True) @ seen(row) + network.bias.numpy(force=True)
        said, probs = zip(*chances(logits, row, **limits), strict=True)
        assert speaker.prob(row, said[-1], features=PRIOR.features) == pytest.approx(probs[-1])
        rows = pd.DataFrame([row] * len(said)).reset_index(drop=True)
        expected += pt.score_table(BUYER, rows, list(said), rewards="task")["task"] @ probs / 8
    assert pt.functional.regret(BUYER, speaker).item() == pytest.approx(expected)


def test_an_opposite_claim_is_no_denial_and_has_its_own_logit():
    claims = pt.Claims(["rooms >= 6", "rooms < 6", "not rooms < 6"])
    speaker = pt.TorchSpeaker(lambda x: torch.tensor([2.0, 3, 4]).log() + 0 * x, ["rooms"], claims)
    found = [speaker.prob(TABLE.iloc[0], [each], features=PRIOR.features) for each in claims]
    assert found == pytest.approx([0.6, 0.3, 0.6])


def test_sentences_have_a_logit_each():
    words = pt.Vocabulary({"Fine": lambda s: s["big"], "Small": lambda s: not s["big"]})
    speaker = pt.TorchSpeaker(lambda x: torch.cat([x, -x], 1), ["big"], words)
    assert speaker.prob({"big": True}, "Fine") == pytest.approx(math.e / (1 + 2 * math.cosh(1)))


def test_the_worked_gradient_on_the_sales():
    worked = json.loads((TESTS / "findings" / "crowds_reference.json").read_text())
    claims, sales = pt.Claims(worked["claims"]), pt.datasets.ames_sales().drop(columns="frontage")
    slope, epsilon = (torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in (1.5, 0.1))
    task = pt.AcceptTask(["living_area >= 1500"], baseline=(0, 1))
    buyer = pt.Listener(pt.fit_prior(sales), epsilon=epsilon, task=task, vocabulary=claims)

    def network(x):
        return slope * torch.linspace(-1, 1, len(claims)) * (x - 6) / 2

    regret = pt.functional.regret(buyer, pt.TorchSpeaker(network, ["rooms"], claims, truthful=True))
    regret.backward()
    found = [regret.item(), slope.grad.item(), epsilon.grad.item()]
    assert found == pytest.approx([-0.005443378075, 0.001184574971, 0.008100868595], abs=1e-8)


def test_one_speaker_follows_its_module_through_training():
    network = layer(5, 3)
    speaker = pt.TorchSpeaker(network, INPUTS, CLAIMS, budget=2)
    before = pt.functional.pay(BUYER, speaker)
    before.backward()
    with torch.no_grad():
        network.bias += 1e-2 * network.bias.grad.sign()
    gain = pt.expected_pay(BUYER, speaker) - before.item()
    assert gain == pytest.approx(1e-2 * network.bias.grad.abs().sum().item(), rel=0.05)


def test_a_covariate_acts_as_the_same_feature_would():
    network, row = layer(5, 3), TABLE.iloc[3]
    inputs = {"rooms": None, "kind": PRIOR.features["roof"], "quiet": None}
    given = pt.TorchSpeaker(network, inputs, CLAIMS).given(kind=row["roof"])
    speakers = given, pt.TorchSpeaker(network, INPUTS, CLAIMS)
    first, second = (each.prob(row, ["quiet"], features=PRIOR.features) for each in speakers)
    assert first == pytest.approx(second)


def bayesian(inputs, outputs):
    network = layer(inputs, outputs, PyroModule[nn.Linear])
    network.weight = PyroSample(dist.Normal(2.0, 0.01).expand([outputs, inputs]).to_event(2))
    return network


def regret_of(network, inputs=INPUTS):
    return pt.expected_regret(BUYER, pt.TorchSpeaker(network, inputs, CLAIMS))


LOG = TABLE, [["quiet"], [], ["rooms >= 5"], ["quiet"], [], ["rooms >= 8"], [], ["rooms >= 5"]]
SPEAKER = pt.TorchSpeaker(layer(2, 3), ["rooms", "kind"], CLAIMS)
FAULTS = {
    r"shape \[\d+, 3\], but it gave \[\d+, 2\]": lambda: regret_of(layer(5, 2)),
    "a ndarray": lambda: regret_of(lambda x: x.numpy()[:, :3]),
    r"inputs of the shape \[\d+, 5\]": lambda: regret_of(layer(3, 3)),
    r"not finite, for the inputs \[3.0": lambda: regret_of(lambda x: (x[:, [0] * 3] - 3).log()),
    "draws random numbers": lambda: regret_of(bayesian(5, 3)),
    r"set it with .given\(kind": lambda: pt.expected_regret(BUYER, SPEAKER),
    "'kind' is not among": lambda: pt.fit_speaker(*LOG, SPEAKER),
    "list the values": lambda: SPEAKER.given(kind="dealer"),
    "input 'kin'": lambda: SPEAKER.given(kin=1),
    "Only a TorchSpeaker": lambda: pt.SpeakerPopulation([pt.NoisySpeaker()]).given(kind=1),
    "not yet a speaker": lambda: pt.fit_speaker(*LOG, layer(5, 3), vocabulary=CLAIMS),
    "it gave": lambda: pt.fit_speaker(*LOG, pt.TorchSpeaker(layer(5, 2), INPUTS, CLAIMS)),
    "denials=False": lambda: pt.fit_speaker(TABLE, [["not quiet"]] * 8, SPEAKER.given(kind=1)),
}


@pytest.mark.parametrize("message", FAULTS)
def test_bad_input_is_named(message):
    with pytest.raises(pt.InputError, match=message):
        FAULTS[message]()


@untidy
@pytest.mark.slow
def test_a_fit_leaves_the_module_and_the_store_and_is_saved(tmp_path):
    network = PyroModule[nn.Sequential](
        bayesian(5, 4), nn.BatchNorm1d(4), nn.Dropout(), layer(4, 3)
    )
    before, store = copy.deepcopy(network.state_dict()), list(pyro.get_param_store())
    fit = pt.fit_speaker(*LOG, pt.TorchSpeaker(network, INPUTS, CLAIMS), **QUICK)
    logs = fit.idata["log_likelihood"]["said"].values[0, 0]
    for (_, row), said, expected in zip(TABLE.iterrows(), LOG[1], logs, strict=True):
        assert math.log(fit.draws(20)[0].prob(row, said, features=PRIOR.features)) == pytest.approx(
            expected
        )
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert all(each.training for each in network.modules())
    assert list(pyro.get_param_store()) == store
    assert abs(fit.idata["posterior"]["0.weight"].mean() - 2) < 0.1  # its own tight prior
    for name, thing in {"fit": fit, "speaker": fit.draws(1)[0]}.items():
        pt.save(thing, tmp_path / f"{name}.nc")
        assert pt.load(tmp_path / f"{name}.nc", functions=[network]) == thing


@untidy
@pytest.mark.slow
def test_a_fitted_category_keeps_its_order_under_another_prior():
    speaker = pt.TorchSpeaker(layer(5, 3), INPUTS, CLAIMS)
    (drawn,) = pt.fit_speaker(*LOG, speaker, **QUICK).draws(1)
    turned = {**PRIOR.features, "roof": PRIOR.features["roof"][::-1]}
    found = [drawn.prob(TABLE.iloc[0], ["quiet"], features=f) for f in (PRIOR.features, turned)]
    assert found[0] == pytest.approx(found[1])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_a_covariates_effect_is_recovered_and_serves_the_buyer():
    sales = pt.datasets.ames_sales()[["living_area", "rooms", "bathrooms", "quiet"]]
    claims = pt.Claims(["rooms >= 6", "bathrooms >= 2", "quiet"])
    effect = torch.tensor([2.0, -1.0, 0.5], dtype=torch.float64)

    def habits(x):
        return 0.5 * (x[:, :1] - 6) * torch.tensor([-1, 1, 0]) + x[:, 2:] * effect

    inputs = {"rooms": None, "seller": ["owner", "dealer"]}
    true = pt.TorchSpeaker(habits, inputs, claims, truthful=True)
    table = sales.assign(seller=np.resize(["owner", "dealer"], len(sales)))
    states, said = pt.simulate(table, true, 4000)
    speaker = pt.TorchSpeaker(layer(3, 3), ["rooms", "seller"], claims, truthful=True)
    task = pt.AcceptTask(["living_area >= 1500"], baseline=0.6)
    buyer = pt.Listener(pt.fit_prior(sales), epsilon=0, task=task, vocabulary=claims)
    fit = pt.fit_speaker(states, said, speaker, listener=buyer)

    weight = fit.idata["posterior"]["weight"].values.reshape(-1, 3, 3)
    found = weight[..., 1] - weight[..., 2]  # "dealer" comes before "owner"
    assert (abs(found.mean(0) - effect.numpy()) < 4 * found.std(0)).all()
    assert found.std(0).max() < 0.2
    for kind in inputs["seller"]:
        real = true.given(seller=kind)
        learned, knowing = (
            pt.expected_regret(buyer.replace(assumes=each), real, rewards="task")["regret"].item()
            for each in (fit.speaker.given(seller=kind), real)
        )
        assert knowing - 1e-12 <= learned < knowing + 0.01
    assert az.loo(fit.idata).p_loo == pytest.approx(9, abs=2)  # of 12 weights, 3 are redundant
    assert pt.plot_predictive(fit).has_data()
    assert pt.plot_speaker(fit).has_data()


@untidy
@pytest.mark.slow
def test_people_are_pooled_and_an_empty_cell_is_summed_over():
    speaker = pt.TorchSpeaker(layer(5, 3), INPUTS, CLAIMS)
    fit = pt.fit_speaker(*LOG, speaker, speaker_id=[0, 1] * 4, **QUICK)
    assert {"bias_by_speaker", "weight"} <= set(fit.idata["posterior"]) - {"weight_by_speaker"}
    gaps = TABLE.assign(quiet=[None, *TABLE["quiet"][1:]])
    prior = pt.fit_prior(TABLE, "independent")
    fit = pt.fit_speaker(gaps, LOG[1], speaker, prior=prior, **QUICK)
    rows = [TABLE.iloc[0].to_dict() | {"quiet": each} for each in (False, True)]
    each = [fit.draws(20)[0].prob(row, ["quiet"], features=prior.features) for row in rows]
    assert fit.idata["log_likelihood"]["said"][0, 0, 0] == pytest.approx(math.log(np.mean(each)))


def test_a_saved_speaker_keeps_its_weights_and_leaves_the_module_that_load_is_given(tmp_path):
    def network(seed):
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            made = nn.Sequential(nn.Linear(5, 4), nn.BatchNorm1d(4), nn.Linear(4, 3))
            made(torch.randn(20, 5))  # which moves its buffers
        return made

    inputs = {"rooms": None, "roof": PRIOR.features["roof"], "quiet": None}
    trained, fresh = pt.TorchSpeaker(network(0), inputs, CLAIMS), network(1)
    before = copy.deepcopy(fresh.state_dict())
    pt.save(pt.SpeakerPopulation([trained, trained.given(roof="tile")]), path := tmp_path / "s.nc")
    loaded = pt.load(path, functions=[fresh]).speakers
    found, again, saved, other = (
        each.prob({**TABLE.iloc[0], "roof": "tile"}, ["quiet"], features=PRIOR.features)
        for each in (*loaded, trained, pt.TorchSpeaker(fresh, INPUTS, CLAIMS))
    )
    assert found == again == saved != other
    torch.testing.assert_close(fresh.state_dict(), before, rtol=0, atol=0)
    with pytest.raises(pt.FileError, match="Build one of that class"):
        pt.load(path, functions=[nn.Sequential])
    with pytest.raises(pt.FileError, match="size mismatch"):
        pt.load(path, functions=[nn.Sequential(nn.Linear(5, 9), *fresh[1:])])


def test_a_network_that_cannot_be_run_or_fitted_is_named():
    claims, states = pt.Claims(["big"]), pd.DataFrame({"big": [True, False]})
    with pytest.raises(pt.InputError, match="nothing to learn"):
        pt.fit_speaker(states, [["big"], []], pt.TorchSpeaker(lambda x: x, ["big"], claims))
    with pytest.raises(pt.InputError, match=r"inputs of the shape \[1, 1\].*out of bounds"):
        pt.TorchSpeaker(lambda x: x[:, [3]], ["big"], claims).prob({"big": True}, [])
