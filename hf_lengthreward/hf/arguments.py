"""The arguments of a call of `generate()`, before Transformers has filled in its defaults."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import transformers as tf

from ..engine.limits import model_limit
from ..engine.unsupported import sharding, unsupported_options
from .loop_inputs import LoopInputs, generate_without_encoding


@dataclass(frozen=True)
class GenerateArguments:
    model: Any
    args: tuple[Any, ...]  # at most the inputs
    kwargs: dict[str, Any]

    def given(self, name: str) -> Any:
        """What the caller set: as a keyword, or in a `generation_config` where that differs from the model's."""
        if self.kwargs.get(name) is not None:
            return self.kwargs[name]
        passed, own = self.kwargs.get("generation_config"), self.model.generation_config
        value = getattr(passed, name, None)
        # Callers often edit a copy of the model's config, so a setting that equals the model's was not chosen.
        # The number of beams in an edited copy is the exception.
        meant = name == "num_beams" and value is not None and passed.to_dict() != own.to_dict()  # type: ignore[union-attr]
        return value if meant or value != getattr(own, name, None) else None

    def setting(self, name: str) -> Any:
        """What will be in force, short of Transformers' own defaults."""
        if name in self.kwargs:
            return self.kwargs[name]
        value = self.given(name)
        return getattr(self.model.generation_config, name, None) if value is None else value

    def with_settings(self, **values: Any) -> "GenerateArguments":
        if (passed := self.kwargs.get("generation_config")) is None:
            return GenerateArguments(self.model, self.args, self.kwargs | values)
        passed = copy.deepcopy(passed)  # Transformers warns of keywords beside a generation config
        vars(passed).update(values)
        kept = {name: value for name, value in self.kwargs.items() if name not in values}
        return GenerateArguments(self.model, self.args, kept | {"generation_config": passed})

    @property
    def gives_length(self) -> bool:
        return self.given("max_length") is not None or self.given("max_new_tokens") is not None

    def unsupported(self) -> list[str]:
        implied = sharding(self.model) if self.kwargs.get("synced_gpus") is None else []
        if hasattr(self.model, "peft_config") and _mixes_adapters(self.model):
            implied.append("adapter_names")
        return unsupported_options(self.setting) + implied

    def run_on_transformers(self) -> Any:
        kwargs = {name: value for name, value in self.kwargs.items() if name != "source_ids"}
        return type(self.model).generate(self.model, *self.args, **kwargs)

    def run_on(self, loop: Callable[[LoopInputs], Any], *, own_caps: bool, int8: bool | None) -> Any:
        call, more = self, {}
        if own_caps and self.setting("max_new_tokens") is None:
            call = call.with_settings(max_length=model_limit(self.model))
        if self.setting("stop_strings") is not None and self.kwargs.get("tokenizer") is not None:
            # Transformers does not pass the tokenizer on when the loop is not its own.
            criterion = tf.StopStringCriteria(self.kwargs["tokenizer"], self.setting("stop_strings"))
            criteria = tf.StoppingCriteriaList([*(self.kwargs.get("stopping_criteria") or ()), criterion])
            more = {"stopping_criteria": criteria, "stop_strings": None}
        return generate_without_encoding(self.model, call.args, call.kwargs | more, loop, int8)


def _mixes_adapters(model: Any) -> bool:
    """PEFT hands `adapter_names` to its layers through hooks, which find a row's adapter by its position."""
    hooks = (hook for module in model.modules() for hook in module._forward_pre_hooks.values())
    return any("adapter_names" in getattr(hook, "keywords", ()) for hook in hooks)
