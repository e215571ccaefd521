"""The worked values in reference.json, to 1e-8."""

import pytest

import palter as pt

import zoo
from stored import AMES, VALUES

SELLERS = {
    "NoisySpeaker(lie=0, omit=0.5)": pt.NoisySpeaker(lie=0, omit=0.5),
    "SelfServingSpeaker(prefers=True, lie=0, omit=1)": pt.SelfServingSpeaker(prefers=True),
    "SelfServingSpeaker(prefers=True, lie=0.8, omit=0.25)": pt.SelfServingSpeaker(
        prefers=True, lie=0.8, omit=0.25
    ),
}


@pytest.mark.parametrize("engine", ["exact", "kronecker", "pyro"])
@pytest.mark.parametrize("name", [name for name in VALUES if "utterance" in VALUES[name]])
def test_single_interactions(name, engine):
    case = VALUES[name]
    if "independent" in case["prior"]:
        prior = pt.IndependentPrior(case["prior"]["independent"])
    else:
        prior = pt.TablePrior(case["prior"]["features"], case["prior"]["table"])
    task = pt.AcceptTask(wants=case["wants"], baseline=case["baseline"])
    listener = pt.Listener(prior, epsilon=case["epsilon"], task=task)
    belief = pt.posterior(listener, case["utterance"], engine=engine)
    assert belief.marginals().to_dict() == pytest.approx(case["posterior"], abs=1e-8)
    score = pt.score(listener, case["state"], case["utterance"], engine=engine)
    assert dict(score.regrets) == pytest.approx(case["regret"], abs=1e-8)


@pytest.mark.parametrize("reward", AMES["the_same_with_the_independent_twin"])
def test_ames_houses_with_a_misleading_truth(reward):
    houses, buyer = pt.datasets.ames(), zoo.ames_buyer()
    counts = [
        pt.misleading_truths(each, houses, reward=reward)["row"].nunique()
        for each in (buyer, zoo.ames_buyer(buyer.prior.independent()))
    ]
    assert counts == [
        AMES["houses_of_2930_with_a_misleading_truth"][reward],
        AMES["the_same_with_the_independent_twin"][reward],
    ]


@pytest.mark.parametrize("engine", ["exact", "kronecker", "pyro"])
def test_ames_expected_regret(engine):
    result = pt.sweep(zoo.ames_buyer(), SELLERS, epsilon=[0.01, 0.1, 0.3], engine=engine)
    for seller, by_epsilon in AMES["expected_regret"].items():
        for epsilon, expected in by_epsilon.items():
            got = result["regret"].sel(speaker=seller, epsilon=float(epsilon))
            assert got.to_series().to_dict() == pytest.approx(expected, abs=1e-8)


def test_the_ninth_house():
    house, buyer = pt.datasets.ames().iloc[8], zoo.ames_buyer()
    assert pt.score(buyer, house, {"fireplace": True}).task == pytest.approx(0.7 - 1 / 3)
    assert len(pt.misleading_truths(buyer, house, reward="task")) == 62


def test_exam_statements(exams):
    (rows, listener), expected = exams, VALUES["exam_framing"]
    scores = pt.score_table(listener, rows, rows["sentence"])
    decisions = {
        sentence: pt.score(listener, rows.iloc[0], sentence).decisions
        for sentence in rows["sentence"].unique()
    }
    truth = rows["row_number"].map(sum) / 60
    before, after = (rows["sentence"].map(lambda s, i=i: decisions[s][i]) - truth for i in (0, 1))
    assert not scores["lies"].any()
    by_condition = after.groupby(rows["condition"].astype(str)).mean().to_dict()
    assert by_condition == pytest.approx(expected["mean_error_by_condition"], abs=1e-8)
    got = {
        "statements": len(scores),
        "with_positive_task_regret": (scores["task"] > 1e-9).sum(),
        "mean_task_regret": scores["task"].mean(),
        "rmse_prior": (before**2).mean() ** 0.5,
        "rmse_face_value": (after**2).mean() ** 0.5,
    }
    assert got == pytest.approx({name: expected[name] for name in got}, abs=1e-8)
