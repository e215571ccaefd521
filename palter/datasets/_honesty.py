"""People's ratings of whether a speaker meant to be honest."""

import pandas as pd

from palter.datasets._download import Source

_REPOSITORY = "honesty_ratings", "ejyoon/polgrice", "91c7d26ac8c1b6c3e146eb5de3a3b2f586534212"
RATINGS = Source(
    *_REPOSITORY,
    "experiment/data_analysis/data/goal_sites.csv",
    "65bb40d49e5163fd2b200819a9a37d3d83a9f3655c848034c6a303b98837e65b",
)
MEANINGS = Source(
    *_REPOSITORY,
    "experiment/data_analysis/data/literalSemantics_sites.csv",
    "b2caa99c82a8904bb47eefc29eed3c73fc7e0837c53e2e5c0a41d2b739e2dbc0",
)


def honesty_ratings() -> pd.DataFrame:
    """8,550 ratings, by people in three countries, of what a speaker meant by a word of praise.

    Each rater `subid` of a `site` saw how good something was, as a `true_state` from 1 to 5, and
    the `utterance` used for it, from "terrible" to "amazing". `goal_prob` is their rating, from 0
    to 1, of whether the speaker's `goal` was to be "honest", "nice" or "mean". `judged_true` is the
    share of that site's people who, in another task, found the word true of the state.

    From Yoon and colleagues, and rated by their participants. Their repository, ejyoon/polgrice,
    states no licence. The files are downloaded on first use, or read from the folder `PALTER_DATA`.

    Example:
        >>> import palter as pt
        >>> ratings = pt.datasets.honesty_ratings()
        >>> len(ratings), sorted(set(ratings["site"]))
        (8550, ['India', 'Korea', 'US'])
    """
    judgements = pd.read_csv(MEANINGS.fetch()).dropna().astype({"state": int})
    true = judgements.groupby(["site", "utterance", "state"])["judgment"].mean()
    ratings = pd.read_csv(RATINGS.fetch())
    ratings = ratings[["site", "subid", "true_state", "utterance", "goal", "goal_prob"]]
    return ratings.join(true.rename("judged_true"), on=["site", "utterance", "true_state"])
