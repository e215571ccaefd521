"""How a listener's regret falls as it learns a speaker."""

import numpy as np
import pytest

import palter as pt

PRIOR = pt.IndependentPrior({"big": 0.5})
BUYER = pt.Listener(PRIOR, epsilon=0.1)
SELLER = pt.SelfServingSpeaker(prefers=True)
LOG = pt.simulate(PRIOR, SELLER, 400)


def test_the_curve_runs_from_the_listener_as_given_to_one_who_knows_the_speaker():
    curve = pt.learning_curve(BUYER, *LOG, "channel", sizes=[4, 300])
    assert curve["pitches"].values.tolist() == [0, 4, 300]
    given = pt.score_table(BUYER, *LOG, rewards="brier")["brier"]
    first, few, many = curve["regret"].values
    assert first == pytest.approx(given.mean())
    assert curve["regret_se"][0] == pytest.approx(given.sem())
    assert many < few
    assert many == pytest.approx(-0.25, abs=0.02)  # 150 rows of each kind leave a doubt of 1 in 150
    assert pt.plot_sweep(curve).get_xlabel() == "past pitches learned from"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"sizes": [400]}, "leaves none of the 400"), ({"by": "big"}, "In place of by=")],
)
def test_what_cannot_be_drawn_is_explained(options, message):
    with pytest.raises(pt.InputError, match=message):
        pt.learning_curve(BUYER, *LOG, "channel", **options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This log cannot")
@pytest.mark.parametrize("family", ["strategic", "appeal"])
def test_500_pitches_teach_a_buyer_nearly_all_about_a_seller_of_77_claims(family):
    sales = pt.datasets.ames_sales().drop(columns="frontage").astype({"neighbourhood": "category"})
    claims = pt.Claims.from_table(sales, without=["living_area"])
    task = pt.AcceptTask(["living_area >= 1500"], baseline=0.6)
    held_out = np.arange(len(sales)) % 2 == 0
    past, later = sales[~held_out], sales[held_out]
    buyer = pt.Listener(pt.fit_prior(past), epsilon=0, task=task, vocabulary=claims)
    limits = {"budget": 1, "truthful": True}
    seller = pt.StrategicSpeaker(buyer, rationality=20, **limits)
    fit = pt.fit_speaker(*pt.simulate(past, seller, 500), family, listener=buyer, **limits)
    log = pt.simulate(later, seller, 3000, seed=1)
    trusting, learned, knowing = (
        pt.score_table(each, *log, rewards="task")["task"].mean()
        for each in (buyer, buyer.replace(assumes=fit.speaker), buyer.replace(assumes=seller))
    )
    assert len(claims) == 77
    assert abs(learned - knowing) < 0.015 < trusting - knowing
