"""Fast beam search with tuned length corrections for Transformers seq2seq models.

docs/reference.md lists the public names. All others are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core.candidates import Candidates
from .core.config.length_config import LengthConfig
from .core.scorers import (
    BeamScorer,
    BoundedRewardScorer,
    BrevityPenaltyScorer,
    GNMTScorer,
    LengthNormalizationScorer,
    LogProbScorer,
    TargetLengthScorer,
    WordRewardScorer,
)
from .errors import DecodingError, InputError

__all__ = [
    "BeamScorer",
    "BoundedRewardScorer",
    "BrevityPenaltyScorer",
    "Candidates",
    "CardDetails",
    "DecodingError",
    "GNMTScorer",
    "InputError",
    "LengthConfig",
    "LengthNormalizationScorer",
    "LogProbScorer",
    "TargetLengthScorer",
    "TargetWordsScorer",
    "Translation",
    "Translator",
    "TuneResult",
    "WordRewardCallback",
    "WordRewardLogitsProcessor",
    "WordRewardScorer",
    "beam_search",
    "disable",
    "enable",
    "explain",
    "load_model",
    "make_compute_metrics",
    "pipeline",
    "translate_file",
    "tune",
    "tune_from_file",
    "word_reward_kwargs",
]

if TYPE_CHECKING:
    from .core.checkpoints import load_model
    from .core.config.card import CardDetails
    from .core.generate.enable import beam_search, disable, enable
    from .core.generate.explain import explain
    from .core.generate.processor import WordRewardLogitsProcessor, word_reward_kwargs
    from .documents.run import translate_file
    from .text.pipelines import pipeline
    from .text.summaries import TargetWordsScorer
    from .text.translation import Translation
    from .text.translator import Translator
    from .tuning.api import tune, tune_from_file
    from .tuning.callback import WordRewardCallback
    from .tuning.metrics.corpus import make_compute_metrics
    from .tuning.result import TuneResult
else:
    # These load on first use, so that the command line starts without torch.
    _HOMES = {
        "CardDetails": "core.config.card",
        "TargetWordsScorer": "text.summaries",
        "Translation": "text.translation",
        "Translator": "text.translator",
        "TuneResult": "tuning.result",
        "WordRewardCallback": "tuning.callback",
        "WordRewardLogitsProcessor": "core.generate.processor",
        "beam_search": "core.generate.enable",
        "disable": "core.generate.enable",
        "enable": "core.generate.enable",
        "explain": "core.generate.explain",
        "load_model": "core.checkpoints",
        "make_compute_metrics": "tuning.metrics.corpus",
        "pipeline": "text.pipelines",
        "translate_file": "documents.run",
        "tune": "tuning.api",
        "tune_from_file": "tuning.api",
        "word_reward_kwargs": "core.generate.processor",
    }

    def __getattr__(name: str) -> Any:
        if name in ("hub", "optbeam"):
            return import_module(f".{name}", __name__)
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)

    def __dir__() -> list[str]:
        return __all__
