"""Fast beam search with tuned length corrections for Transformers seq2seq models.

docs/reference.md lists the public names. All others are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .candidates import Candidates
from .config import LengthConfig
from .errors import DecodingError, InputError
from .scorers import (
    BeamScorer,
    BoundedRewardScorer,
    BrevityPenaltyScorer,
    GNMTScorer,
    LengthNormalizationScorer,
    LogProbScorer,
    WordRewardScorer,
)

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
    "Translation",
    "Translator",
    "TuneResult",
    "WordRewardCallback",
    "WordRewardLogitsProcessor",
    "WordRewardScorer",
    "beam_search",
    "disable",
    "enable",
    "load_model",
    "make_compute_metrics",
    "pipeline",
    "translate_file",
    "tune",
    "tune_from_file",
    "word_reward_kwargs",
]

if TYPE_CHECKING:
    from .config import CardDetails
    from .hf import WordRewardLogitsProcessor, beam_search, disable, enable, word_reward_kwargs
    from .hf.callback import WordRewardCallback
    from .hf.pipelines import pipeline
    from .jobs import translate_file
    from .metrics import make_compute_metrics
    from .results import Translation
    from .translate import Translator, load_model
    from .tuning import TuneResult, tune, tune_from_file
else:
    # These load on first use, so that the command line starts without torch.
    _HOMES = {
        "CardDetails": "config",
        "Translation": "results",
        "Translator": "translate",
        "TuneResult": "tuning",
        "WordRewardCallback": "hf.callback",
        "load_model": "translate",
        "make_compute_metrics": "metrics",
        "translate_file": "jobs",
        "pipeline": "hf.pipelines",
        "tune": "tuning",
        "tune_from_file": "tuning",
    }

    def __getattr__(name: str) -> Any:
        if name in ("hub", "optbeam"):
            return import_module(f".{name}", __name__)
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_HOMES.get(name, 'hf')}", __name__), name)

    def __dir__() -> list[str]:
        return __all__
