"""The only pairs of a verb and a noun that `test_every_verb.py` expects to be refused.

A verb may refuse a noun when the question has no answer, or is past a stated limit. Any other
refusal is a fault to mend in palter, and not a line to add here.
"""

from typing import NamedTuple


class Refusal(NamedTuple):
    """Each of the `verbs` refuses each of the `nouns`, with a `message` that matches this regex."""

    reason: str
    verbs: list[str]
    nouns: list[str]
    message: str


WIDE = ["wide table"] + [
    f"wide table, {kind}"
    for kind in (
        *("no vocabulary", "loosened", "sentences", "claims by function", "payoff", "gain"),
        *("ratio", "compared wants", "band", "softmax", "Pyro speaker", "strategic", "best"),
    )
]
ESTIMATES = ["estimate", "constant estimate", "raw estimate", "wide table, ratio"]
CHOICES = ["choice", "raw choice", "wide table, payoff"]
NARROW_MINDS = ["assumed speaker who never omits", "assumed silence"]
ASSUMED = [
    *("assumed speaker", "assumed population", "raw assumed speaker"),
    *("wide table, softmax", "wide table, Pyro speaker", *NARROW_MINDS),
]

NO_ANSWER = [
    Refusal(
        "A listener who assumes a speaker has no ε.",
        ["sweep", "turning_points", "sensitivity", "safest_epsilon"],
        ASSUMED,
        "has no ε to vary",
    ),
    Refusal(
        "The default goal is to be accepted, and only an AcceptTask has that action.",
        ["best_speaker to be accepted"],
        ["no task", *CHOICES, *ESTIMATES],
        "needs a listener with an AcceptTask",
    ),
    Refusal(
        "These verbs are about a decision, and a listener with no task makes none.",
        ["relevant_features", "expected_pay", "persuade", "equilibrium", "rank_disclosures"],
        ["no task"],
        "a task=",
    ),
    Refusal(
        "A scheme of persuasion has a signal for each action, so the actions must be listed.",
        ["persuade"],
        ESTIMATES,
        "endlessly many",
    ),
    Refusal(
        "A game is defined by best responses.",
        ["persuade", "equilibrium"],
        ["majority", "softmax policy", "own policy"],
        "takes its best action",
    ),
    Refusal(
        "At ε = 1 a true statement rules out the truth, and an infinite regret has no shares.",
        ["shapley"],
        ["only doubt"],
        "regret is infinite",
    ),
    Refusal(
        "There is no posterior after an utterance of probability 0.",
        [
            *("posterior", "posterior by Pyro", "score", "score_table", "shapley", "spillover"),
            *("shortest_correction", "plot_belief", "fit_listener with a family"),
        ],
        NARROW_MINDS,
        "listener thinks .* impossible",
    ),
    Refusal(
        "The plan may state one feature, and the assumed speaker always states both.",
        ["plan"],
        ["assumed speaker who never omits"],
        "all that may be said impossible",
    ),
    Refusal(
        "A listener of sentences does not understand claims.",
        ["rank_claims"],
        ["vocabulary", "one sentence", "wide table, sentences"],
        "cannot hear claims",
    ),
    Refusal(
        "Claims are proposed about the columns that vary and that the task does not read.",
        ["rank_claims"],
        ["certain prior", "one yes/no feature", "one feature of mixed values", "choice"],
        "no claim to propose",
    ),
    Refusal(
        "A reported belief is a mean, and a feature of mixed values has none.",
        ["fit_listener", "fit_listener with a family"],
        ["one feature of mixed values"],
        "and not numbers",
    ),
    Refusal(
        "The answers would be the same whatever people assume of the speaker.",
        ["fit_listener with a family"],
        ["independent prior", "certain prior", "silent speaker"],
        "cannot identify the assumed speaker",
    ),
    Refusal(
        "Silence moves no listener, whatever its ε.",
        ["fit_listener"],
        ["silent speaker"],
        "tells nothing about epsilon",
    ),
    Refusal(
        "The log is of features, and the listener hears sentences.",
        ["score_table", "fit_speaker", "causes", "learning_curve"],
        ["one sentence"],
        "Sentences come as one column",
    ),
    Refusal(
        "The log is of sentences, and nothing that the verb is given says what they mean.",
        ["score_table", "fit_speaker", "causes", "learning_curve"],
        ["only the speaker has a vocabulary"],
        "Unknown feature 'sentence'",
    ),
    Refusal(
        "A function from listeners to speakers is for a verb that has listeners to give it. Most "
        "of these verbs are tried on a log, which `simulate` makes with no listener.",
        [
            *("simulate", "score_table", "rank_claims", "fit_prior", "fit_speaker"),
            *("causes", "learning_curve"),
            *("conversation_regret", "simulate_conversations"),
        ],
        ["adapting speaker"],
        "must be a (Speaker|list), not <function best_speaker",
    ),
]

PAST_A_LIMIT = [
    Refusal(
        "Pyro's enumeration lists every combination of values.",
        ["posterior by Pyro"],
        WIDE,
        "Exact inference over .* PALTER_MEMORY_GB",
    ),
    Refusal(
        "With no vocabulary and no budget, 16 columns allow too many utterances to weigh.",
        ["level_k", "simulate_conversations by a plan"],
        ["wide table, no vocabulary"],
        "utterances.* PALTER_MEMORY_GB",
    ),
]

REFUSALS = NO_ANSWER + PAST_A_LIMIT
