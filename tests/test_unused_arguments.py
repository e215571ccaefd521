"""An argument that a verb has no use for in some mode is named in a warning."""

import pandas as pd
import pytest

import palter as pt

WORLD = pt.IndependentPrior({"big": 0.5})
BUYER = pt.Listener(WORLD, epsilon=0.1, task=pt.AcceptTask(["big"], baseline=0.6))
SELLER = pt.NoisySpeaker(lie=0.2, omit=0.3)
STATES, SAID = pt.simulate(WORLD, SELLER, 60)
CHOICES = SAID["big"].fillna(False).tolist()
SVI = {"method": "svi", "steps": 100, "progress": False}
MESSAGES = pd.DataFrame({"sender": ["Ann", "Bo"], "text": ["Yes.", "No."], "lie": [True, False]})
GUESSES = {"never": pd.Series([False, False]), "right": MESSAGES["lie"]}

CALLS = {
    "assumes": lambda: pt.fit_listener(BUYER.replace(assumes=SELLER), SAID, choices=CHOICES, **SVI),
    "policy": lambda: pt.fit_listener(
        BUYER.replace(policy="majority"), SAID, choices=CHOICES, **SVI
    ),
    "warmup": lambda: pt.fit_speaker(STATES, SAID, warmup=500, **SVI),
    "steps": lambda: pt.fit_speaker(STATES, SAID, steps=500, draws=10, warmup=20),
    "features": lambda: pt.fit_speaker(
        STATES, SAID, "strategic", listener=BUYER, features=["quiet"], **SVI
    ),
    "speaker_id": lambda: pt.fit_speaker(STATES, SAID, "table").log_likelihood(
        STATES, SAID, speaker_id=["Ann", "Bo"] * 30
    ),
    "reward, of a speaker": lambda: pt.best_speaker(BUYER, reward="log"),
    "reward, of a plan": lambda: pt.plan(BUYER, lambda state, action: 1, turns=1, reward="log"),
    "samples": lambda: pt.expected_regret(BUYER, SELLER, method="exact", samples=10),
    "target_se": lambda: pt.expected_regret(BUYER, SELLER, method="exact", target_se=0.1),
    "against": lambda: pt.detection.compare(MESSAGES, GUESSES, against="never", resamples=20),
}


@pytest.mark.parametrize("case", CALLS)
def test_an_unused_argument_is_named(case):
    # Warnings are errors here, so that a fit stops as soon as it has given one.
    with pytest.raises(pt.PalterWarning, match=f"{case.partition(',')[0]}= has no effect"):
        CALLS[case]()
