"""What one call asks of our loop, and the options that it cannot honour."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..config import GENERATION_CONFIG_KEY, SCORER_OPTIONS, SEARCH_OPTIONS, LengthConfig
from ..errors import InputError, whole_number
from ..settings import MAX_BEAMS

DEFAULT_MAX_BEAMS = 256
OUR_OPTIONS = (*SCORER_OPTIONS, *SEARCH_OPTIONS, "int8", "certify", "max_beams")

# Each option that our loop does not implement, with the values besides None that leave it off.
_UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    "assistant_early_exit": (),
    "assistant_model": (),
    "cache": (),
    "cache_implementation": ("dynamic", "hybrid"),
    "constraints": (),
    "diversity_penalty": (0,),
    "do_sample": (False,),
    "dola_layers": (),
    "force_words_ids": (),
    "guidance_scale": (1,),
    "low_memory": (False,),
    "num_beam_groups": (1,),
    "output_attentions": (False,),
    "output_hidden_states": (False,),
    "output_logits": (False,),
    "past_key_values": (),
    "penalty_alpha": (0,),
    "prefill_chunk_size": (),
    "prompt_lookup_num_tokens": (),
    "return_token_timestamps": (False,),
    "streamer": (),
    "synced_gpus": (False,),
    "token_healing": (False,),
    "use_mtp": (False,),
}


@dataclass(frozen=True)
class Plan:
    config: LengthConfig
    own_caps: bool = False  # the caller gave no length, so each sentence gets its own
    int8: bool = False
    certify: bool = False
    max_beams: int = DEFAULT_MAX_BEAMS
    n_best: int = 1
    replayable: bool = False

    def __post_init__(self) -> None:
        whole_number("max_beams", self.max_beams, 1, MAX_BEAMS)
        whole_number("the number of outputs for each sentence", self.n_best, 1)
        for name in ("int8", "certify"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if self.certify:
            refused = {
                "int8, whose scores are approximate": self.int8,
                "copy_guard, which discards hypotheses without a bound": self.config.copy_guard,
                "more than one output for each sentence": self.n_best > 1,
                "candidates for other scorers": self.replayable,
            }
            if reasons := [reason for reason, present in refused.items() if present]:
                raise InputError(f"certify=True cannot be used with {reasons[0]}")

    @property
    def is_drop_in(self) -> bool:
        """Whether the result must be that of Transformers' own beam search."""
        return not (self.config.corrects or self.certify)


def make_plan(config: LengthConfig, ours: Mapping[str, Any], given: Callable[[str], Any], **fields: Any) -> Plan:
    """Lay a call over `config`: `ours` has its `OUR_OPTIONS`, and `given(name)` any of Transformers' that it sets."""
    options = {name: ours[name] for name in (*SCORER_OPTIONS, *SEARCH_OPTIONS) if name in ours}
    config = config.with_options(num_beams=given("num_beams"), length_penalty=given("length_penalty"), **options)
    plan = Plan(config, **fields | {name: ours[name] for name in ours.keys() - options.keys()})
    if "max_beams" in ours and not plan.certify:
        raise InputError("max_beams is the budget of certify=True, and does nothing without it")
    if plan.certify and (stop_rules := sorted(ours.keys() & {"beam_style", "patience", "search_ratio"})):
        raise InputError(f"certify=True has its own stop rule, and cannot honour {' or '.join(stop_rules)}")
    if not plan.is_drop_in and given("early_stopping") not in (None, True):
        raise InputError(
            f"a length correction cannot honour early_stopping={given('early_stopping')!r}: "
            "use patience or search_ratio to search longer"
        )
    return plan


def options_in(generation_config: Any) -> dict[str, Any]:
    """Our keywords that were set as attributes of a generation config."""
    return {name: value for name in OUR_OPTIONS if (value := getattr(generation_config, name, None)) is not None}


def merge_options(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, and one that names a correction replaces the correction of those before it."""
    merged: dict[str, Any] = {}
    for layer in layers:
        if layer.keys() & set(SCORER_OPTIONS):
            merged = {name: value for name, value in merged.items() if name not in SCORER_OPTIONS}
        merged |= layer
    return merged


def stored_config(generation_config: Any) -> LengthConfig | None:
    """The config that was saved beside the model, if there is one."""
    stored = getattr(generation_config, GENERATION_CONFIG_KEY, None)
    return None if stored is None else LengthConfig.from_dict(stored)


def unsupported_options(setting: Callable[[str], Any]) -> list[str]:
    return [name for name, off in _UNSUPPORTED.items() if setting(name) is not None and setting(name) not in off]


def refuse_unsupported(names: list[str], advice: str = "") -> None:
    if names:
        sharded = " (a sharded model: gather its weights first)" if "synced_gpus" in names else ""
        raise InputError(f"hf_lengthreward's beam search cannot honour {', '.join(names)}{sharded}{advice}")
