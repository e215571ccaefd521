"""What the pickles in `saved/format-2` were made from, and the numbers stored beside each."""

import palter as pt

TABLE = pt.datasets.ames_sales()[["living_area", "bathrooms", "frontage", "price"]].iloc[::40]


def is_large(state):
    return state["large"]


def numbers(thing, buyer):
    row = TABLE.iloc[3]
    if isinstance(thing, pt.Belief):
        again = pt.Listener(thing, epsilon=0.3)
        return [*pt.posterior(again, {}).marginals(), len(thing.said), thing == thing]
    if isinstance(thing, pt.Listener):
        return list(pt.score(thing, row, ["baths"]).regrets.values())
    if isinstance(thing, pt.Speaker):
        return pt.expected_regret(buyer, thing)["regret"]
    if isinstance(thing, pt.Plan):
        return thing.value(row)
    if isinstance(thing, pt.ListenerFit):
        return thing.predict([["baths"]]).select_dtypes("number")
    if isinstance(thing, pt.SpeakerFit):
        return [*thing.summary()["mean"], *numbers(thing.draws(2)[0], buyer).values]
    return [thing.pay, *pt.expected_regret(thing.listener, thing.speaker)["regret"].values]
