"""The design's definitions in plain Python, sharing no code with palter.

A prior is a list of (state, probability). A speaker is a list of (weight, function), where the
function gives P(utterance | state).
"""

import itertools
import math

BUILT_IN = ["task", "belief", "marginal", "relevant", "log"]


def states(features):
    return [dict(zip(features, row, strict=True)) for row in itertools.product(*features.values())]


def utterances(features):
    rows = states({name: [None, *values] for name, values in features.items()})
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def normalised(weighted):
    total = sum(weight for _, weight in weighted)
    return [(state, weight / total) for state, weight in weighted] if total else None


def per_feature(each):
    """A one-member speaker from `each(name, true, said)`, where an omission is None."""
    return [(1, lambda s, u: math.prod(each(name, s[name], u.get(name)) for name in s))]


def _for(rate, name):
    return rate[name] if isinstance(rate, dict) else rate


def epsilon(features, rate):
    def each(name, true, said):
        if said is None:
            return 1
        doubt = _for(rate, name)
        return 1 - doubt if said == true else doubt / (len(features[name]) - 1)

    return per_feature(each)


def noisy(features, lie, omit):
    def each(name, true, said):
        if said is None:
            return _for(omit, name)
        false = _for(lie, name)
        told = 1 - false if said == true else false / (len(features[name]) - 1)
        return (1 - _for(omit, name)) * told

    return per_feature(each)


def self_serving(prefers, lie, omit):
    def each(name, true, said):
        if true == prefers[name]:
            return float(said == true)
        outcomes = {None: omit, prefers[name]: (1 - omit) * lie, true: (1 - omit) * (1 - lie)}
        return outcomes.get(said, 0.0)

    return per_feature(each)


def mixed(*weighted):
    return [(outer * inner, each) for outer, speaker in weighted for inner, each in speaker]


def likelihood(speaker, state, *said):
    return sum(w * math.prod(member(state, u) for u in said) for w, member in speaker)


def posterior(prior, speaker, *said):
    """None if the conversation is impossible."""
    return normalised([(state, p * likelihood(speaker, state, *said)) for state, p in prior])


def prob(belief, partial):
    return sum(p for state, p in belief if partial.items() <= state.items())


class Accept:
    def __init__(self, wants, baseline):
        self.relevant, self.wants, self.baseline = list(wants), wants, baseline

    def _share(self, state):
        return sum(state[name] == value for name, value in self.wants.items()) / len(self.wants)

    def pay(self, belief, state):
        expected = sum(p * self._share(each) for each, p in belief)
        return self._share(state) if expected > self.baseline + 1e-12 else self.baseline


class Choose:
    def __init__(self, actions, payoff, relevant):
        self.actions, self.payoff, self.relevant = actions, payoff, relevant

    def pay(self, belief, state):
        best = max(self.actions, key=lambda a: sum(p * self.payoff(s, a) for s, p in belief))
        return self.payoff(state, best)


class Estimate:
    def __init__(self, quantity, relevant):
        self.quantity, self.relevant = quantity, relevant

    def pay(self, belief, state):
        return -((sum(p * self.quantity(s) for s, p in belief) - self.quantity(state)) ** 2)


def regrets(prior, belief, task, state):
    def values(b):
        def marginal(names):
            return sum(prob(b, {name: state[name]}) for name in names) / len(names)

        return [task.pay(b, state), prob(b, state), marginal(state), marginal(task.relevant)]

    before, after = prob(prior, state), prob(belief, state)
    log = 0.0 if before == 0 else math.inf if after == 0 else math.log(before / after)
    gaps = [x - y for x, y in zip(values(prior), values(belief), strict=True)]
    return dict(zip(BUILT_IN, [*gaps, log], strict=True))


def is_true(state, utterance):
    return utterance.items() <= state.items()


def expected(prior, assumed, task, world, speaker, sayable, true=is_true):
    """Every variable of `expected_regret(..., tails=True)`."""
    names = ["regret", "harm", "p_deceptive", "p_misleading_truth"]
    totals = {name: dict.fromkeys(BUILT_IN, 0.0) for name in names} | {"impossible": 0.0}
    for said in sayable:
        belief = posterior(prior, assumed, said)
        for state, p in world:
            if not (mass := p * likelihood(speaker, state, said)):
                continue
            totals["impossible"] += mass * (belief is None)
            for reward, regret in regrets(prior, belief or prior, task, state).items():
                totals["regret"][reward] += mass * regret
                totals["harm"][reward] += mass * max(regret, 0)
                totals["p_deceptive"][reward] += mass * (regret > 1e-9)
                totals["p_misleading_truth"][reward] += mass * (regret > 1e-9) * true(state, said)
    return totals
