"""Where things have moved to since a release, so that pickles made with it still open.

A pickle names each class and function by its module. Python asks `OldModules` only for a module
that it cannot find, and gets an empty one that looks each name up in its new place.
"""

import functools
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

#: Each module of a release that is gone, and the modules that now hold what it held.
_MODULES = {
    "regret.planning": "planning",
    "_core.calls": "_algebra.functions",
    "_core.coding": "_tables.coding",
    "_core.completions": "_algebra.completions",
    "_core.elimination": "_algebra.bucket_tree",
    "_core.factors": "_algebra.factors",
    "_core.gibbs": "_algebra.gibbs",
    "_core.joint": "_algebra.joints.table",
    "_core.large": "_algebra.joints.sparse _algebra.joints.sampled",
    "_core.language": "io.old_pickles _algebra.language",
    "_core.likelihood": "_algebra.likelihood _algebra.channel",
    "_core.replicas": "_algebra.replicas",
    "_core.space": "_algebra.features",
    "_core.statistics": "_algebra.statistics",
    "_core.tensors": "_algebra.tensors",
    "models.paths": "models.tracing.paths",
    "models.integration": "models.tracing.integration",
    "models.site_probs": "models.tracing.site_probs",
    "models.neural": "models.neural_speaker",
    "inference.strategic": "inference.strategic_speaker",
    "inference.fitting.density": "inference.sampling.density",
    "inference.fitting.laplace": "inference.sampling.laplace",
    "inference.fitting.samplers": "inference.sampling.samplers inference.sampling.settings",
    "inference.fitting.listener": "inference.fitting.listeners.learn_listener",
    "inference.fitting.prior": "inference.fitting.priors.learn_prior",
    "inference.fitting.speaker": "inference.fitting.speakers.learn_speaker",
    "inference.fitting.prior_fit": "inference.fitting.priors.bayesian_prior",
    "inference.fitting.speaker_fit": "inference.fitting.speakers.speaker_results",
    "inference.fitting.log": "inference.fitting.speech_log",
    "inference.fitting.neural": "inference.fitting.speakers.network_family",
    "inference.fitting.own": "inference.fitting.speakers.program_family",
    "inference.fitting.strategic": "inference.fitting.speakers.incentive_family",
    "inference.fitting.tabular": "inference.fitting.speakers.count_families",
    "regret.sweep": "regret.sweeps.grid",
    "regret.trust": "regret.sweeps.epsilon_search",
    "regret.audience": "planning.audience",
    "regret.conversations": "planning.conversations",
    "regret.search": "planning.misleading",
    "regret.planning.beam": "planning.beam",
    "regret.planning.best": "planning.best",
    "regret.planning.cheapest": "planning.cheapest",
    "regret.planning.objective": "planning.objective models.rules",
    "regret.planning.plans": "planning.plans",
    "language.claims": "language.transcripts language.chat_reader",
    "_algebra.coding": "_tables.coding",
    "_algebra.column_features": "_tables.column_features",
    "_algebra.labels": "_tables.labels",
    "_algebra.claim_parser": "_algebra.claims.parser",
    "_algebra.claim_proposals": "_algebra.claims.proposals",
    "_algebra.claim_texts": "_algebra.claims.texts",
    "_algebra.utterances": "io.old_pickles _algebra.language",
    "_algebra.calls": "_algebra.functions",
    "planning.ranking.comparison": "findings.prior_comparison",
    "planning.ranking.harms": "findings.harms",
    "planning.ranking.ranked": "findings.ranking",
    "studies.audit_report": "studies.audit.report",
    "studies.audit_rules": "studies.audit.rules",
    "inference.fitting.bayesian_prior": "inference.fitting.priors.bayesian_prior",
    "inference.fitting.bootstrap": "inference.fitting.priors.bootstrap",
    "inference.fitting.copula_family": "inference.fitting.priors.copula_family",
    "inference.fitting.learn_prior": "inference.fitting.priors.learn_prior",
    "inference.fitting.prior_families": "inference.fitting.priors.prior_families",
    "inference.fitting.row_weights": "inference.fitting.priors.row_weights",
    "inference.fitting.count_families": "inference.fitting.speakers.count_families",
    "inference.fitting.family": "inference.fitting.speakers.family",
    "inference.fitting.habits": "inference.fitting.speakers.habits",
    "inference.fitting.incentive_family": "inference.fitting.speakers.incentive_family",
    "inference.fitting.learn_speaker": "inference.fitting.speakers.learn_speaker",
    "inference.fitting.network_family": "inference.fitting.speakers.network_family",
    "inference.fitting.pooling": "inference.fitting.speakers.pooling",
    "inference.fitting.program_family": "inference.fitting.speakers.program_family",
    "inference.fitting.shift_family": "inference.fitting.speakers.shift_family",
    "inference.fitting.speaker_results": "inference.fitting.speakers.speaker_results",
    "inference.fitting.answers": "inference.fitting.listeners.answers",
    "inference.fitting.assumptions": "inference.fitting.listeners.assumptions",
    "inference.fitting.learn_listener": "inference.fitting.listeners.learn_listener",
    "inference.fitting.listener_model": "inference.fitting.listeners.listener_model",
    "inference.fitting.listener_results": "inference.fitting.listeners.listener_results",
    "inference.fitting.responses": "inference.fitting.listeners.responses",
    "inference.fitting.identification": "inference.fitting.speakers.identification",
    "planning.rules": "models.rules",
    "models.table_speakers": "models.table_speaker models.softmax_speaker io.old_pickles",
    "regret.stacked": "regret.sweeps.batches",
    "regret.decision_tails": "inference.engines.decision_tails",
    "inference.false_counts": "inference.engines.tallies",
    "models.claims": "models.vocabulary io.old_pickles",
    "_algebra.claim_slots": "_algebra.language io.old_pickles",
}
#: The classes that have another name there.
_NAMES = {"Joint": "TableJoint"}


class OldModules:
    """Finds and loads the modules in the table above, and nothing else."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        gone = package == "palter" and old in _MODULES
        return ModuleSpec(name, self, is_package=True) if gone else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """`None` asks for a plain module."""

    def exec_module(self, module: ModuleType) -> None:
        places = _MODULES[module.__name__.partition(".")[2]].split()
        vars(module)["__getattr__"] = functools.partial(_find, places)


def _find(places: list[str], name: str) -> object:
    for place in [] if name.startswith("__") else places:
        found = vars(importlib.import_module(f"palter.{place}")).get(_NAMES.get(name, name))
        if found is not None:
            return found
    raise AttributeError(name)


def open_old_pickles() -> None:
    """Let `pickle` find what has moved. Importing palter does this."""
    if not any(isinstance(finder, OldModules) for finder in sys.meta_path):
        sys.meta_path.append(OldModules())
