"""A call of `generate()` before Transformers has filled in its defaults, and how it is sent to our loop."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import transformers as tf
from torch import Tensor
from transformers.integrations import is_deepspeed_zero3_enabled
from transformers.integrations.fsdp import is_fsdp_managed_module

from ..candidates import Candidates
from ..config import LengthConfig
from ..errors import InputError
from ..scorers import BeamScorer, LengthNormalizationScorer
from .caps import model_limit
from .job import Job
from .plan import DEFAULT_MAX_BEAMS, Plan, refuse_unsupported, unsupported_options
from .prepared import Prepared
from .starting import skipping_the_encoder


@dataclass(frozen=True)
class Call:
    model: Any
    args: tuple[Any, ...]  # at most the inputs
    kwargs: dict[str, Any]

    def given(self, name: str) -> Any:
        """What the caller set: as a keyword, or in a `generation_config` where that differs from the model's."""
        if self.kwargs.get(name) is not None:
            return self.kwargs[name]
        passed, own = self.kwargs.get("generation_config"), self.model.generation_config
        value = getattr(passed, name, None)
        # A copy of the model's config repeats settings that nobody chose for this call, but its beam is meant.
        meant = name == "num_beams" and value is not None and passed.to_dict() != own.to_dict()  # type: ignore[union-attr]
        return value if meant or value != getattr(own, name, None) else None

    def setting(self, name: str) -> Any:
        """What will be in force, short of Transformers' own defaults."""
        if name in self.kwargs:
            return self.kwargs[name]
        value = self.given(name)
        return getattr(self.model.generation_config, name, None) if value is None else value

    def with_settings(self, **values: Any) -> "Call":
        if (passed := self.kwargs.get("generation_config")) is None:
            return Call(self.model, self.args, self.kwargs | values)
        passed = copy.deepcopy(passed)  # Transformers warns of keywords beside a generation config
        vars(passed).update(values)
        kept = {name: value for name, value in self.kwargs.items() if name not in values}
        return Call(self.model, self.args, kept | {"generation_config": passed})

    @property
    def gives_length(self) -> bool:
        return self.given("max_length") is not None or self.given("max_new_tokens") is not None

    def unsupported(self) -> list[str]:
        sharded = is_deepspeed_zero3_enabled() or is_fsdp_managed_module(self.model)
        in_step = sharded and torch.distributed.is_initialized() and torch.distributed.get_world_size() > 1
        implied = ["synced_gpus"] if in_step and self.kwargs.get("synced_gpus") is None else []
        if hasattr(self.model, "peft_config") and _mixes_adapters(self.model):
            implied.append("adapter_names")
        return unsupported_options(self.setting) + implied

    def run_on_transformers(self, **more: Any) -> Any:
        return type(self.model).generate(self.model, *self.args, **self.kwargs | more)

    def run_on_our_loop(self, plan: Plan, finish: Callable[[Plan, Prepared], Any]) -> Any:
        call, more = self, {"custom_generate": partial(_loop, partial(finish, plan))}
        if plan.own_caps and self.setting("max_new_tokens") is None:
            call = call.with_settings(max_length=model_limit(self.model))
        if self.setting("stop_strings") is not None and self.kwargs.get("tokenizer") is not None:
            # Transformers does not pass the tokenizer on when the loop is not its own.
            criterion = tf.StopStringCriteria(self.kwargs["tokenizer"], self.setting("stop_strings"))
            criteria = tf.StoppingCriteriaList([*(self.kwargs.get("stopping_criteria") or ()), criterion])
            more |= {"stopping_criteria": criteria, "stop_strings": None}  # type: ignore[dict-item]
        return call.run_on_transformers(**more | skipping_the_encoder(self.model, self.args, self.kwargs))


def _loop(
    finish: Callable[[Prepared], Any],
    model: Any,
    input_ids: Tensor,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    inputs_tensor: Tensor | None = None,
    **model_kwargs: Any,
) -> Any:
    """The signature that `custom_generate` asks for."""
    return finish(
        Prepared(model, inputs_tensor, input_ids, logits_processor, stopping_criteria, generation_config, model_kwargs)
    )


def _mixes_adapters(model: Any) -> bool:
    """PEFT hands `adapter_names` to its layers through hooks, which find a row's adapter by its position."""
    hooks = (hook for module in model.modules() for hook in module._forward_pre_hooks.values())
    return any("adapter_names" in getattr(hook, "keywords", ()) for hook in hooks)


def check_is_seq2seq(model: Any) -> None:
    if not (hasattr(type(model), "generate") and getattr(getattr(model, "config", None), "is_encoder_decoder", False)):
        raise InputError(f"model must be a loaded encoder-decoder model with generate(), not a {type(model).__name__}")


def own_scorer(model: Any) -> BeamScorer:
    """The model's own `length_penalty` as a scorer."""
    alpha = model.generation_config.length_penalty
    return LengthNormalizationScorer(1.0 if alpha is None else alpha)


def find_candidates(
    model: Any,
    inputs: Mapping[str, Tensor],
    config: LengthConfig,
    *,
    replayable: bool = False,
    n_best: int = 1,
    int8: bool = False,
    certify: bool = False,
    max_beams: int = DEFAULT_MAX_BEAMS,
    **generate_kwargs: Any,
) -> Candidates:
    """Beam-search a tokenised batch. Each sentence has its own length cap unless `generate_kwargs` give a length.

    If `replayable`, the search looks at no scorer (except in the competing style), and also finds what plain
    `generate()` returns. Otherwise it stops once the `n_best` under the scorer in force are settled.
    """
    model = getattr(model, "_orig_mod", model)
    check_is_seq2seq(model)
    num_beams = config.settings(model.generation_config.num_beams).num_beams
    # Whatever the model's generation config prefers, this is beam search.
    fixed = {"num_beams": num_beams, "num_return_sequences": 1, "do_sample": False, "cache_implementation": None}
    call = Call(model, (), {**inputs, **fixed, **generate_kwargs})
    refuse_unsupported(call.unsupported())
    plan = Plan(config, not call.gives_length, int8, certify, max_beams, n_best, replayable)
    return call.run_on_our_loop(plan, lambda plan, prepared: Job(plan, prepared).run())
