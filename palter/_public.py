"""The public names. `palter` gives each of them, and imports this when the first is used."""

from palter import datasets
from palter._algebra.gibbs import MCMC
from palter._core.errors import (
    FileError,
    ImpossibleUtteranceError,
    InputError,
    MissingExtraError,
    ModelError,
    PalterError,
    PalterWarning,
    SpendingCapError,
    TooLargeError,
    UnknownNameError,
)
from palter._core.version import __version__
from palter.findings.causes import causes
from palter.findings.learning import learning_curve
from palter.findings.prior_comparison import compare_priors
from palter.findings.ranking import rank_claims
from palter.findings.speaker_comparison import compare_speakers
from palter.inference.fitting.listeners.learn_listener import fit_listener
from palter.inference.fitting.listeners.listener_results import ListenerFit, ListenerFits
from palter.inference.fitting.priors.bayesian_prior import PriorFit
from palter.inference.fitting.priors.learn_prior import fit_prior
from palter.inference.fitting.speakers.learn_speaker import fit_speaker
from palter.inference.fitting.speakers.speaker_results import SpeakerFit, SpeakerFits
from palter.inference.posterior import posterior
from palter.inference.simulate import simulate
from palter.inference.strategic_speaker import StrategicSpeaker
from palter.io.saving import load, save
from palter.io.tables import read_table
from palter.language import detection, negotiation
from palter.language.client.model import LanguageModel
from palter.language.entailment.reader import EntailmentReader
from palter.language.templates import Phrasebook
from palter.language.transcripts import read_claims, score_transcript
from palter.language.wording import reword
from palter.models.belief import Belief
from palter.models.channel_speakers import ChannelSpeaker, NoisySpeaker, SelfServingSpeaker
from palter.models.draws import Draws
from palter.models.factor_prior import FactorPrior
from palter.models.ising import IsingPrior
from palter.models.listener import Listener
from palter.models.policies import SoftmaxPolicy
from palter.models.population import SpeakerPopulation
from palter.models.priors import IndependentPrior, Prior, TablePrior
from palter.models.pyro_prior import PyroPrior
from palter.models.pyro_speaker import PyroSpeaker
from palter.models.questions import Question
from palter.models.softmax_speaker import SoftmaxSpeaker
from palter.models.speakers import Speaker
from palter.models.table_speaker import TableSpeaker
from palter.models.tasks import AcceptTask, ChoiceTask, EstimateTask
from palter.models.vocabulary import Claims, Vocabulary
from palter.planning.best import best_speaker, level_k
from palter.planning.conversations import conversation_regret, simulate_conversations
from palter.planning.correction import shortest_correction
from palter.planning.games.disclosures import rank_disclosures
from palter.planning.games.equilibria import equilibrium
from palter.planning.games.persuasion import persuade
from palter.planning.misleading import misleading_truths
from palter.planning.pay import expected_pay
from palter.planning.plans import Plan, plan
from palter.plots.beliefs import plot_belief, plot_correlations
from palter.plots.causes import plot_causes
from palter.plots.claims import plot_claims
from palter.plots.detection import (
    plot_calibration,
    plot_consistency,
    plot_detection,
    plot_feedback_length,
)
from palter.plots.fits import plot_predictive, plot_speaker
from palter.plots.indices import plot_sensitivity
from palter.plots.sweeps import plot_heatmap, plot_sweep
from palter.regret.explain import relevant_features, shapley, spillover
from palter.regret.rewards import Reward
from palter.regret.score import Score, score, score_belief, score_table
from palter.regret.sweeps.epsilon_search import safest_epsilon, turning_points
from palter.regret.sweeps.grid import expected_regret, sweep
from palter.regret.sweeps.sobol import sensitivity
from palter.regret.worst_world import worst_case
from palter.studies import scenarios
from palter.studies.dialogue import Dialogue
from palter.studies.judge import judge
from palter.studies.rating_analysis import analyse_ratings
from palter.studies.ratings import export_sheet, read_ratings, sample_evenly, simulate_ratings
from palter.studies.widgets import chat_widget, explore_widget

__all__ = [
    "MCMC",
    "AcceptTask",
    "Belief",
    "ChannelSpeaker",
    "ChoiceTask",
    "Claims",
    "Dialogue",
    "Draws",
    "EntailmentReader",
    "EstimateTask",
    "FactorPrior",
    "FileError",
    "ImpossibleUtteranceError",
    "IndependentPrior",
    "InputError",
    "IsingPrior",
    "LanguageModel",
    "Listener",
    "ListenerFit",
    "ListenerFits",
    "MissingExtraError",
    "ModelError",
    "NoisySpeaker",
    "PalterError",
    "PalterWarning",
    "Phrasebook",
    "Plan",
    "Prior",
    "PriorFit",
    "PyroPrior",
    "PyroSpeaker",
    "Question",
    "Reward",
    "Score",
    "SelfServingSpeaker",
    "SoftmaxPolicy",
    "SoftmaxSpeaker",
    "Speaker",
    "SpeakerFit",
    "SpeakerFits",
    "SpeakerPopulation",
    "SpendingCapError",
    "StrategicSpeaker",
    "TablePrior",
    "TableSpeaker",
    "TooLargeError",
    "UnknownNameError",
    "Vocabulary",
    "__version__",
    "analyse_ratings",
    "best_speaker",
    "causes",
    "chat_widget",
    "compare_priors",
    "compare_speakers",
    "conversation_regret",
    "datasets",
    "detection",
    "equilibrium",
    "expected_pay",
    "expected_regret",
    "explore_widget",
    "export_sheet",
    "fit_listener",
    "fit_prior",
    "fit_speaker",
    "judge",
    "learning_curve",
    "level_k",
    "load",
    "misleading_truths",
    "negotiation",
    "persuade",
    "plan",
    "plot_belief",
    "plot_calibration",
    "plot_causes",
    "plot_claims",
    "plot_consistency",
    "plot_correlations",
    "plot_detection",
    "plot_feedback_length",
    "plot_heatmap",
    "plot_predictive",
    "plot_sensitivity",
    "plot_speaker",
    "plot_sweep",
    "posterior",
    "rank_claims",
    "rank_disclosures",
    "read_claims",
    "read_ratings",
    "read_table",
    "relevant_features",
    "reword",
    "safest_epsilon",
    "sample_evenly",
    "save",
    "scenarios",
    "score",
    "score_belief",
    "score_table",
    "score_transcript",
    "sensitivity",
    "shapley",
    "shortest_correction",
    "simulate",
    "simulate_conversations",
    "simulate_ratings",
    "spillover",
    "sweep",
    "turning_points",
    "worst_case",
]
