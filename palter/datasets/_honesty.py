"""People's ratings of whether a speaker meant to be honest."""

import pandas as pd

from palter.datasets._download import fetch

_FOLDER = "experiment/data_analysis/data"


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
    judgements = pd.read_csv(fetch("honesty_ratings", f"{_FOLDER}/literalSemantics_sites.csv"))
    judgements = judgements.dropna().astype({"state": int})
    true = judgements.groupby(["site", "utterance", "state"])["judgment"].mean()
    ratings = pd.read_csv(fetch("honesty_ratings", f"{_FOLDER}/goal_sites.csv"))
    ratings = ratings[["site", "subid", "true_state", "utterance", "goal", "goal_prob"]]
    return ratings.join(true.rename("judged_true"), on=["site", "utterance", "true_state"])
