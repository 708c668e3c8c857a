"""The word reward as a logits processor, for Transformers' own beam loop."""

from typing import Any

from torch import Tensor
from transformers import LogitsProcessor, LogitsProcessorList

from hf_lengthreward.errors import LARGEST, InputError, finite_number

from ..engine.processors import TREATS_ROWS_ALIKE
from ..internals import running_generation_config
from ..options import Search


class WordRewardLogitsProcessor(LogitsProcessor):
    """Adds γ to every token's log-probability. Use it through `word_reward_kwargs`, which has the settings it needs."""

    def __init__(self, word_reward: float) -> None:
        self.word_reward = finite_number("word_reward", word_reward, largest=LARGEST)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if (settings := running_generation_config()) is not None:
            _check_reward_takes_effect(settings)
        return scores + self.word_reward


TREATS_ROWS_ALIKE[WordRewardLogitsProcessor] = lambda _: True


def word_reward_kwargs(word_reward: float) -> dict[str, Any]:
    """The arguments that make Transformers' own beam search score `s + γ·m`, and stop like the standard style."""
    return {
        "logits_processor": LogitsProcessorList([WordRewardLogitsProcessor(word_reward)]),
        "length_penalty": 0.0,
        "renormalize_logits": False,
        "early_stopping": True,
    }


def check_reward_processor(processors: Any, settings: Any, search: Search) -> None:
    if any(isinstance(processor, WordRewardLogitsProcessor) for processor in processors):
        if not search.is_drop_in:
            raise InputError("WordRewardLogitsProcessor would add to the length correction: use one of the two")
        _check_reward_takes_effect(settings)


def _check_reward_takes_effect(settings: Any) -> None:
    """Refuse the settings under which adding a constant to every token changes no output."""
    faults = {
        "num_beams=1": settings.num_beams == 1,
        "do_sample=True": settings.do_sample,
        "renormalize_logits=True": settings.renormalize_logits,
        f"length_penalty={settings.length_penalty}": settings.length_penalty != 0,
    }
    if found := [fault for fault, present in faults.items() if present]:
        raise InputError(
            f"WordRewardLogitsProcessor does not give a word reward with {' and '.join(found)}: "
            "call generate(..., num_beams=K, **hf_lengthreward.word_reward_kwargs(reward))"
        )
