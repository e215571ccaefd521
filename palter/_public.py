"""The public names. `palter` gives each of them, and imports this when the first is used.

Every name that is imported here is public. The `as` tells type checkers so.
"""

from palter import datasets as datasets, functional as functional
from palter._core.errors import (
    FileError as FileError,
    ImpossibleUtteranceError as ImpossibleUtteranceError,
    InputError as InputError,
    MissingExtraError as MissingExtraError,
    ModelError as ModelError,
    PalterError as PalterError,
    PalterWarning as PalterWarning,
    SpendingCapError as SpendingCapError,
    TooLargeError as TooLargeError,
    UnknownNameError as UnknownNameError,
)
from palter.findings.causes import causes as causes
from palter.findings.learning import learning_curve as learning_curve
from palter.findings.market import market as market
from palter.findings.prior_comparison import compare_priors as compare_priors
from palter.findings.ranking import rank_claims as rank_claims
from palter.findings.speaker_comparison import compare_speakers as compare_speakers
from palter.inference.fitting.listeners.learn_listener import fit_listener as fit_listener
from palter.inference.fitting.listeners.listener_results import (
    ListenerFit as ListenerFit,
    ListenerFits as ListenerFits,
)
from palter.inference.fitting.priors.bayesian_prior import PriorFit as PriorFit
from palter.inference.fitting.priors.learn_prior import fit_prior as fit_prior
from palter.inference.fitting.speakers.learn_speaker import fit_speaker as fit_speaker
from palter.inference.fitting.speakers.speaker_results import (
    SpeakerFit as SpeakerFit,
    SpeakerFits as SpeakerFits,
)
from palter.inference.posterior import posterior as posterior
from palter.inference.simulate import simulate as simulate
from palter.inference.strategic_speaker import StrategicSpeaker as StrategicSpeaker
from palter.io.saving import load as load, save as save
from palter.io.tables import read_table as read_table
from palter.language import detection as detection, negotiation as negotiation
from palter.language.client.model import LanguageModel as LanguageModel
from palter.language.entailment.reader import EntailmentReader as EntailmentReader
from palter.language.templates import Phrasebook as Phrasebook
from palter.language.transcripts import (
    read_claims as read_claims,
    score_transcript as score_transcript,
)
from palter.language.wording import reword as reword
from palter.models.draws import Draws as Draws
from palter.models.listeners.audience import Audience as Audience
from palter.models.listeners.belief import Belief as Belief
from palter.models.listeners.listener import Listener as Listener
from palter.models.listeners.policies import SoftmaxPolicy as SoftmaxPolicy
from palter.models.listeners.questions import Question as Question
from palter.models.listeners.tasks import (
    AcceptTask as AcceptTask,
    ChoiceTask as ChoiceTask,
    EstimateTask as EstimateTask,
)
from palter.models.priors.factor_prior import FactorPrior as FactorPrior
from palter.models.priors.gaussian import GaussianPrior as GaussianPrior
from palter.models.priors.ising import IsingPrior as IsingPrior
from palter.models.priors.prior import (
    IndependentPrior as IndependentPrior,
    Prior as Prior,
    TablePrior as TablePrior,
)
from palter.models.priors.pyro_prior import PyroPrior as PyroPrior
from palter.models.speakers.best_of_speaker import BestOfSpeaker as BestOfSpeaker
from palter.models.speakers.channel_speakers import (
    ChannelSpeaker as ChannelSpeaker,
    NoisySpeaker as NoisySpeaker,
    SelfServingSpeaker as SelfServingSpeaker,
)
from palter.models.speakers.population import SpeakerPopulation as SpeakerPopulation
from palter.models.speakers.pyro_speaker import PyroSpeaker as PyroSpeaker
from palter.models.speakers.softmax_speaker import SoftmaxSpeaker as SoftmaxSpeaker
from palter.models.speakers.speaker import Speaker as Speaker
from palter.models.speakers.table_speaker import TableSpeaker as TableSpeaker
from palter.models.speakers.torch_speaker import TorchSpeaker as TorchSpeaker
from palter.models.vocabulary import Claims as Claims, Vocabulary as Vocabulary
from palter.planning.best import best_speaker as best_speaker, level_k as level_k
from palter.planning.conversations import (
    conversation_regret as conversation_regret,
    simulate_conversations as simulate_conversations,
)
from palter.planning.correction import shortest_correction as shortest_correction
from palter.planning.games.disclosures import rank_disclosures as rank_disclosures
from palter.planning.games.equilibria import equilibrium as equilibrium
from palter.planning.games.persuasion import persuade as persuade
from palter.planning.misleading import misleading_truths as misleading_truths
from palter.planning.pay import expected_pay as expected_pay
from palter.planning.plans import Plan as Plan, plan as plan
from palter.plots.beliefs import plot_belief as plot_belief, plot_correlations as plot_correlations
from palter.plots.causes import plot_causes as plot_causes
from palter.plots.claims import plot_claims as plot_claims
from palter.plots.detection import (
    plot_calibration as plot_calibration,
    plot_consistency as plot_consistency,
    plot_detection as plot_detection,
    plot_feedback_length as plot_feedback_length,
)
from palter.plots.fits import plot_predictive as plot_predictive, plot_speaker as plot_speaker
from palter.plots.indices import plot_sensitivity as plot_sensitivity
from palter.plots.sweeps import plot_heatmap as plot_heatmap, plot_sweep as plot_sweep
from palter.regret.explain import (
    relevant_features as relevant_features,
    shapley as shapley,
    spillover as spillover,
)
from palter.regret.rewards import Reward as Reward
from palter.regret.score import (
    Score as Score,
    score as score,
    score_belief as score_belief,
    score_table as score_table,
)
from palter.regret.sweeps.epsilon_search import (
    safest_epsilon as safest_epsilon,
    turning_points as turning_points,
)
from palter.regret.sweeps.grid import expected_regret as expected_regret, sweep as sweep
from palter.regret.sweeps.sobol import sensitivity as sensitivity
from palter.regret.worst_world import worst_case as worst_case
from palter.states.joints.gibbs import MCMC as MCMC
from palter.studies import scenarios as scenarios
from palter.studies.dialogue import Dialogue as Dialogue
from palter.studies.judge import judge as judge
from palter.studies.rating_analysis import analyse_ratings as analyse_ratings
from palter.studies.ratings import (
    export_sheet as export_sheet,
    read_ratings as read_ratings,
    sample_evenly as sample_evenly,
    simulate_ratings as simulate_ratings,
)
from palter.studies.widgets.chat import chat_widget as chat_widget
from palter.studies.widgets.explore import explore_widget as explore_widget
