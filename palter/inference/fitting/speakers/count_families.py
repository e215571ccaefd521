"""Families whose likelihood is a product of table entries, and so needs only counts."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError, TooLargeError
from palter._core.immutable import memoised
from palter._core.limits import count, require_memory
from palter._core.tensors import distinct_rows, first_of, log_of, real, zeros
from palter.inference.fitting.parameters import LogLikelihood, with_axis
from palter.inference.fitting.speakers.family import UNIFORM, Family
from palter.inference.fitting.speech_log import Cases
from palter.inference.sampling.density import Sites
from palter.models.speakers.channel_speakers import (
    ChannelSpeaker,
    NoisySpeaker,
    noisy_mix,
    noisy_moves,
)
from palter.models.speakers.speaker import Speaker
from palter.models.speakers.table_speaker import TableSpeaker, every_utterance
from palter.models.vocabulary import Vocabulary
from palter.states.factors import halves
from palter.states.features import OMITTED, Features, Scope
from palter.states.language import Language
from palter.states.likelihoods.channel import Channel
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.likelihoods.populations import equally_likely

OMISSION = "(omitted)"


class TabularFamily(Family):
    """A family in which an utterance's probability is a product of entries from small tables.

    A subclass must supply `entries`, which computes them all as one flat vector, and `layout`,
    which says where each is used. The likelihood of a log then needs only each entry's count.
    """

    @abstractmethod
    def entries(self, sites: Sites) -> Tensor:
        """The probabilities that these parameters put in the tables, as `[draw, person, entry]`."""

    @abstractmethod
    def layout(self) -> Likelihood:
        """The speaker's likelihood, with the place of each entry instead of its value."""

    def speech(self, sites: Sites) -> Likelihood:
        entries = self.entries(with_axis(sites, 0))
        tables = self.layout().tables
        return equally_likely(replace(c, probs=entries[:, :, c.probs[0, 0]]) for c in tables)

    def table_size(self) -> int:
        return sum(channel.probs.numel() for channel in self.layout().tables)

    def log_likelihood(self, cases: Cases) -> LogLikelihood:
        latent = cases.latent
        if not (latent.any() and self.layout().per_feature):
            return super().log_likelihood(cases)
        known, unknown = self._given_whole_states(cases[~latent]), self._by_halves(cases[latent])
        order = latent.argsort(stable=True).argsort()
        return lambda sites: torch.cat([known(sites), unknown(sites)], -1)[:, order]

    def total_log_likelihood(self, cases: Cases, counts: Tensor) -> LogLikelihood:
        latent = cases.latent
        used = self._counts(cases[~latent], counts[~latent])
        places = used.nonzero()[:, 0]
        used, rest = used[places], super().total_log_likelihood(cases[latent], counts[latent])

        def known(sites: Sites) -> Tensor:
            return log_of(self.entries(sites).flatten(1).index_select(1, places)) @ used

        return (lambda sites: known(sites) + rest(sites)) if latent.any() else known

    def alike(self, cases: Cases) -> tuple[Cases, Tensor]:
        _, which = distinct_rows(self._places(cases).sort(-1).values)
        return cases[first_of(which)], which

    @property
    @memoised
    def _width(self) -> int:
        """The number of entries that one person has."""
        return 1 + max(int(channel.probs.max()) for channel in self.layout().tables)

    def _places(self, cases: Cases) -> Tensor:
        """The entries that each case multiplies, as `[case, channel]` indices into everyone's."""
        tables = self.layout().tables
        places = [c.probs[0, 0, c.find(cases.said)[0], c.column(cases.states)] for c in tables]
        return torch.stack(places, -1) + cases.who[:, None] * self._width

    def _counts(self, cases: Cases, counts: Tensor) -> Tensor:
        """How many times the log uses each entry."""
        places = self._places(cases)
        weights = counts[:, None].expand_as(places)
        return real(places.flatten().bincount(weights.flatten(), minlength=self._width))

    def _given_whole_states(self, cases: Cases) -> LogLikelihood:
        places = self._places(cases)
        return lambda sites: log_of(self.entries(sites).flatten(1))[:, places].sum(-1)

    def _by_halves(self, cases: Cases) -> LogLikelihood:
        """The log likelihood of cases with unknown states, for a speaker who treats features apart.

        The sum over states is the matrix product left · prior · right, in which each side covers
        half of the features.
        """
        assert cases.prior is not None
        space = self.language.space
        space.require_table(3, "Summing over unknown states")
        (left, of_left), (right, of_right) = (self._half(cases, scope) for scope in halves(space))
        prior = cases.prior.log_weight(space.states())
        known = cases.log_known() - prior.max()
        prior = (prior - prior.max()).exp().reshape(space.size(halves(space)[0]), -1)

        def score(sites: Sites) -> Tensor:
            entries = self.entries(sites).flatten(1)
            first = (left(entries) @ prior).index_select(1, of_left)
            return log_of((first * right(entries).index_select(1, of_right)).sum(-1)) - known

        return score

    def _half(self, cases: Cases, scope: Scope) -> tuple[Callable[[Tensor], Tensor], Tensor]:
        """One side of `_by_halves`, for the features in `scope`, on which many cases agree.

        Returns:
            A function from the entries to P(what is said of those features | their values), as
            `[draw, distinct case, combination]` with 0 where the values contradict the known
            cells; and each case's distinct case.
        """
        require_memory(
            3 * len(cases) * self._space.size(scope),
            f"Summing over the unknown states of {count(len(cases))} different rows",
            "Use fewer features or rows.",
        )
        parts = [cases.who[:, None], cases.states[:, list(scope)], cases.said[:, list(scope)]]
        _, which = distinct_rows(torch.cat(parts, -1))
        rows, factors = cases[first_of(which)], []
        for i in scope:
            places = self.layout().tables[i].probs[0, 0, rows.said[:, i] - OMITTED]
            known = rows.states[:, i, None]
            fits = (known == torch.arange(places.shape[1])) | (known == OMITTED)
            factors.append(((places + rows.who[:, None] * self._width).flatten(), real(fits)))

        def products(entries: Tensor) -> Tensor:
            found = entries.new_ones(len(entries), len(rows), 1)
            for places, fits in factors:
                probs = entries.index_select(1, places).view(-1, *fits.shape) * fits
                found = (found[..., None] * probs[:, :, None]).flatten(2)
            return found

        return products, which


def channel_speaker(speech: Likelihood, vocabulary: Vocabulary | None) -> ChannelSpeaker:
    """The speaker whose likelihood this is. It has one member, and a channel for each feature."""
    tables = {}
    for feature, channel in zip(speech.language.space, speech.tables, strict=True):
        table = channel.probs[0, 0].roll(-1, 0).T.tolist()
        rows = (dict(zip([*feature.values, None], row, strict=True)) for row in table)
        tables[feature.name] = dict(zip(feature.values, rows, strict=True))
    return ChannelSpeaker(tables, vocabulary=vocabulary)


def laid_out(language: Language, places: list[Tensor]) -> Likelihood:
    """A `layout` with a channel for each slot, from its `[option, combination]` entry indices."""
    channels = (Channel.of_slot(language, i, each[0], each[1:]) for i, each in enumerate(places))
    return Likelihood(tuple(channels))


class NoisyFamily(TabularFamily):
    """`NoisySpeaker`s, whose rates `lie` and `omit` are uniform on [0, 1] a priori."""

    name = "noisy"

    def priors(self) -> dict[str, Any]:
        return {"lie": UNIFORM, "omit": UNIFORM}

    def speaker(self, sites: Sites) -> Speaker:
        rates = {name: float(value) for name, value in sites.items()}
        return NoisySpeaker(**rates, vocabulary=self.vocabulary)

    def start(self) -> Sites:
        return {"lie": real(0.2)}

    def unheard(self) -> tuple[str, ...]:
        """Omitting tells nothing of the state, unless in some state no sentence is true."""
        always = all(slot.truth.table.any(0).all() for slot in self.language.each)
        return ("omit",) if always else ()

    def entries(self, sites: Sites) -> Tensor:
        return noisy_mix(self._moves()[0], sites["lie"][..., None], sites["omit"][..., None])

    @memoised
    def layout(self) -> Likelihood:
        return laid_out(self.language, self._moves()[1])

    @memoised
    def _moves(self) -> tuple[Tensor, list[Tensor]]:
        """The distinct entries, as `[3, entry]` probabilities under omission, truth and lie,
        and for each slot the index of the entry in each cell of its table.
        """
        tables = [noisy_moves(self.language.truth(i)) for i in self.language.slots.everything]
        moves, places = torch.cat([t.flatten(1) for t in tables], 1).unique(False, True, dim=1)
        parts = places.split([table[0].numel() for table in tables])
        return moves, [part.reshape(t.shape[1:]) for part, t in zip(parts, tables, strict=True)]


class DirichletFamily(TabularFamily):
    """A family whose parameters are the tables themselves, with a Dirichlet prior on each row.

    A subclass must supply `concentrations`. The prior is conjugate, so draws can be exact.
    """

    @abstractmethod
    def concentrations(self) -> Sites:
        """The Dirichlet parameters of each site, in the shape of its table."""

    @memoised
    def priors(self) -> dict[str, Any]:
        tables = self.concentrations().items()
        return {name: dist.Dirichlet(each).to_event(each.dim() - 1) for name, each in tables}

    def entries(self, sites: Sites) -> Tensor:
        return torch.cat([sites[name].flatten(2) for name in self.priors()], -1)

    def exact(self, cases: Cases, counts: Tensor, n: int) -> Sites:
        """`n` independent posterior draws, from cases by one person whose states are known."""
        priors = self.concentrations()
        seen = self._counts(cases, counts).split([each.numel() for each in priors.values()])
        parts = zip(priors.items(), seen, strict=True)
        return {name: dist.Dirichlet(a + b.view_as(a)).sample((n,)) for (name, a), b in parts}


class ChannelFamily(DirichletFamily):
    """For each feature and true value, P(said) is uniform over the simplex."""

    name = "channel"

    def __init__(self, features: Features, vocabulary: Vocabulary | None = None) -> None:
        super().__init__(features, vocabulary)
        if self.language.sentences:
            raise InputError(
                "The 'channel' family is for statements of features. For sentences use 'table', "
                "'strategic', 'neural' or 'noisy'."
            )

    def concentrations(self) -> Sites:
        shapes = {"channel": (len(self._yes_no), 2, 3)} if self._yes_no else {}
        for feature in self._space:
            if not feature.yes_no:
                shapes[f"channel_{feature.name}"] = (len(feature.values), len(feature.values) + 1)  # type: ignore[assignment]
        return {name: zeros(*shape) + 1 for name, shape in shapes.items()}

    def speaker(self, sites: Sites) -> Speaker:
        return channel_speaker(self.speech(with_axis(sites, 0)), self.vocabulary)

    def start(self) -> Sites:
        tables = self.concentrations().items()
        mostly_true = {name: each + 4 * torch.eye(*each.shape[-2:]) for name, each in tables}
        return {name: each / each.sum(-1, keepdim=True) for name, each in mostly_true.items()}

    def dims(self, site: str) -> dict[str, list[Any]]:
        if site == "channel":
            values = ["False", "True"]
            return {"feature": self._yes_no, "true": values, "stated": [*values, OMISSION]}
        name = site.removeprefix("channel_")
        values = [str(value) for value in self._space[self._space.position(name)].values]
        return {f"true_{name}": values, f"stated_{name}": [*values, OMISSION]}

    @memoised
    def layout(self) -> Likelihood:
        priors = self.concentrations()
        sizes = [each.numel() for each in priors.values()]
        parts = zip(priors.items(), torch.arange(sum(sizes)).split(sizes), strict=True)
        places = {name: part.reshape(prior.shape) for (name, prior), part in parts}
        stacked = iter(places.get("channel", ()))
        tables = [next(stacked) if f.yes_no else places[f"channel_{f.name}"] for f in self._space]
        return laid_out(self.language, [table.T.roll(1, 0) for table in tables])

    @property
    def _yes_no(self) -> list[str]:
        return [feature.name for feature in self._space if feature.yes_no]


class TableFamily(DirichletFamily):
    """For each state, P(utterance) ~ Dirichlet, with `pseudocount` spread over all utterances."""

    name = "table"
    _MOST = 50_000

    def __init__(
        self, features: Features, vocabulary: Vocabulary | None = None, pseudocount: float = 1.0
    ) -> None:
        super().__init__(features, vocabulary)
        self.pseudocount = checks.positive(pseudocount, "pseudocount")
        size = self._whole_table_size
        if size > self._MOST:
            raise TooLargeError(
                f"The 'table' family would have {count(size)} parameters, and the limit is "
                f"{self._MOST:,}. Use the 'channel' or the 'neural' family."
            )

    def concentrations(self) -> Sites:
        options = self._whole_table_size // self._space.size()
        return {"table": zeros(self._space.size(), options) + self.pseudocount / options}

    def speaker(self, sites: Sites) -> Speaker:
        table = sites["table"].numpy()
        features = self._space.as_written()
        return TableSpeaker(features, self._utterances(), table, vocabulary=self.vocabulary)

    def dims(self, site: str) -> dict[str, list[Any]]:
        states = [str(state) for state in self._space.each_state()]
        return {"state": states, "utterance": [str(each) for each in self._utterances()]}

    @memoised
    def layout(self) -> Likelihood:
        said = every_utterance(self.language)
        places = torch.arange(len(said) * self._space.size()).reshape(-1, len(said)).T
        return Likelihood((Channel.of_table(self.language, said, places),))

    @memoised
    def _utterances(self) -> list[Any]:
        return [self.language.decode(row) for row in every_utterance(self.language).tolist()]
