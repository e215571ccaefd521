"""Which messages are lies: a calibrated detector, and three stages of language models."""

from palter.io.messages import read_messages
from palter.language.detection.analysis import (
    consistency,
    f1_by_consistency,
    length_and_gain,
)
from palter.language.detection.detector import Detector, fit_detector
from palter.language.detection.experiments import experiments
from palter.language.detection.metrics import (
    baselines,
    compare,
    evaluate,
)
from palter.language.detection.prose import message_numbers
from palter.language.detection.stages import (
    Verdicts,
    give_feedback,
    modify,
    suggest,
)
from palter.language.detection.written import (
    export_feedback_sheet,
    read_feedback,
)

#: Every name that is imported here is public.
__all__ = [
    "Detector",
    "Verdicts",
    "baselines",
    "compare",
    "consistency",
    "evaluate",
    "experiments",
    "export_feedback_sheet",
    "f1_by_consistency",
    "fit_detector",
    "give_feedback",
    "length_and_gain",
    "message_numbers",
    "modify",
    "read_feedback",
    "read_messages",
    "suggest",
]
