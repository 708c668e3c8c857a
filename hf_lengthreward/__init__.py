"""Fast beam search with tuned length corrections for Transformers seq2seq models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Names load on first use, so that the command line starts without torch.
_MODULES = {
    "callback": ["WordRewardCallback"],
    "candidates": ["Candidates"],
    "config": ["LengthConfig"],
    "errors": ["DecodingError", "InputError"],
    "generation": ["WordRewardLogitsProcessor", "beam_search", "disable", "enable", "word_reward_kwargs"],
    "metrics": ["make_compute_metrics"],
    "scorers": [
        "BeamScorer",
        "BoundedRewardScorer",
        "BrevityPenaltyScorer",
        "GNMTScorer",
        "LengthNormalizationScorer",
        "LogProbScorer",
        "WordRewardScorer",
    ],
    "translation": ["Translator"],
    "tuning": ["tune", "tune_from_file"],
}
__all__ = [name for names in _MODULES.values() for name in names]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted(__all__)
