"""Which messages are lies: a calibrated detector, and three stages of language models."""

from palter.io.messages import read_messages as read_messages
from palter.language.detection.analysis import (
    consistency as consistency,
    f1_by_consistency as f1_by_consistency,
    length_and_gain as length_and_gain,
)
from palter.language.detection.detector import Detector as Detector, fit_detector as fit_detector
from palter.language.detection.experiments import experiments as experiments
from palter.language.detection.metrics import (
    baselines as baselines,
    compare as compare,
    evaluate as evaluate,
)
from palter.language.detection.prose import message_numbers as message_numbers
from palter.language.detection.stages import (
    Verdicts as Verdicts,
    give_feedback as give_feedback,
    modify as modify,
    suggest as suggest,
)
from palter.language.detection.written import (
    export_feedback_sheet as export_feedback_sheet,
    read_feedback as read_feedback,
)

#: Every name that is imported here is public.
__all__ = [name for name, each in globals().items() if callable(each)]
