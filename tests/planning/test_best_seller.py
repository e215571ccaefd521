"""The best seller of the raw sales, against values that were worked out independently."""

import json

import pytest
import torch

import palter as pt
from palter.states.tables.coding import decode_frame, encode_states

from stored import TESTS

REFERENCE = json.loads((TESTS / "pitches_reference.json").read_text())
SALES = pt.datasets.ames_sales().drop(columns="frontage")
PRIOR = pt.fit_prior(SALES, "rows")
TASK = pt.AcceptTask(["living_area >= 1500"], baseline=0.6)
CLAIMS = pt.Claims(REFERENCE["claims"])


@pytest.mark.parametrize(
    "case", REFERENCE["best_speaker"]["cases"], ids="{epsilon}-{budget}-{per_feature}".format_map
)
@pytest.mark.filterwarnings("ignore:The listener thought")
def test_the_best_seller_is_found_exactly(case):
    buyer = pt.Listener(PRIOR, epsilon=case["epsilon"], task=TASK, vocabulary=CLAIMS)
    limits = {"budget": case["budget"], "per_feature": case["per_feature"]}
    seller = pt.best_speaker(buyer, "accept", truthful=True, **limits)
    result = pt.expected_regret(buyer, seller, rewards="task")
    assert (seller.method, result.attrs["method"]) == ("exact", "exact")
    assert result["regret"].item() == pytest.approx(case["task_regret"], abs=1e-8)

    # Without listening the buyer declines, so a purchase costs 0.6, less 1 if the house is large.
    states = encode_states(SALES, PRIOR._space)
    said = seller._sampler(buyer._language).sample(states, torch.zeros(len(states), 50).double())
    pitches = decode_frame(said, buyer._language.slots)
    regrets = pt.score_table(buyer, SALES, pitches, rewards="task")["task"]
    bought = regrets[regrets != 0]
    assert len(bought) == case["bought"]
    assert (bought < 0).mean() == pytest.approx(case["large_among_bought"], abs=1e-8)


def test_claims_and_a_gain_of_several_columns():
    expected, gain = REFERENCE["several_columns"], "120 * living_area + 5000 * garage_cars - price"
    said = ["price / living_area < 110", "bathrooms >= bedrooms"]
    belief = pt.posterior(pt.Listener(PRIOR, epsilon=0.1), said)
    assert not belief.approximate
    found = belief.prob("living_area >= 1500"), PRIOR.mean(gain), belief.mean(gain)
    names = "prob_large", "prior_mean_gain", "posterior_mean_gain"
    assert found == pytest.approx([expected[name] for name in names], rel=0, abs=1e-8)
