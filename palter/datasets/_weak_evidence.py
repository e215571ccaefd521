"""What people believed after a persuader showed them one stick of five."""

import pandas as pd

from palter.datasets._download import fetch


def weak_evidence() -> pd.DataFrame:
    """The beliefs of 727 people, each of whom saw one true piece of evidence from a persuader.

    Five hidden sticks each have a length from 0.1 to 0.9, evenly and independently. A speaker who
    wants their mean to be judged long, at least 0.5, shows one. `agent1stick` is the stick that a
    person saw, and `belief` the probability that they then gave to long. `firstStick` is the one
    that they expected such a speaker to show first, where 0.9 is the longest. `gameid` names them.

    From Barnett, Griffiths and Hawkins. Their repository states no licence, so ask them before you
    pass the data on. The file is downloaded on first use, or read from the folder `PALTER_DATA`.

    Example:
        >>> import palter as pt
        >>> people = pt.datasets.weak_evidence()
        >>> len(people), sorted(set(people["agent1stick"]))
        (727, [0.6, 0.7, 0.8, 0.9])
    """
    path = fetch("weak_evidence", "models/model-comparison/input/replication_data_full.csv")
    return pd.read_csv(path)[["gameid", "agent1stick", "belief", "firstStick"]]
