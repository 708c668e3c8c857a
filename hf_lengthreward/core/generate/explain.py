"""`explain`: which path a call of `generate()` would take. It goes the call's own way, up to the first step."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch

from ..config.in_force import ENABLED
from ..decoders.choice import DecoderChoice, choose_decoder
from ..engine.decoding import decoder_wishes
from ..internals import device_of
from ..kernels.builds import TORCH
from ..models.families import Slowdown
from ..options import OPTIONS, Search, changed
from ..wrappers import check_generates, inner_model
from .enable import beam_search
from .inputs import LoopInputs
from .output import engine_call
from .router import GenerateCall, Route, listener, route

_INPUTS = ("inputs", "inputs_embeds", "encoder_outputs")  # beside the model's main input


@dataclass(frozen=True)
class Explanation:
    """How a call would run. Print it, or read its fields."""

    decoder: str  # "native", "gpu" or "generic"; or "transformers" if the call is left to Transformers
    kernels: str  # "torch", or the name of our build, such as "avx2"
    int8: bool
    setting: str  # the kind of search, its beams, its length correction and its options
    slowdowns: tuple[Slowdown, ...]  # each has a `cause` and a `cure`; none if this is the fastest path

    def __str__(self) -> str:
        rows = [("decoder", self.decoder), ("kernels", self.kernels + ", int8" * self.int8), ("setting", self.setting)]
        for slowdown in self.slowdowns:
            rows += [("slower", slowdown.cause), ("cure", slowdown.cure or "none")]
        return "\n".join(f"{name + ':':9}{value}" for name, value in rows)


class _Decided(Exception):
    """Leaves `generate()` with the explanation, before its first step."""


def explain(model: Any, inputs: Any = None, **generate_kwargs: Any) -> Explanation:
    """Say how `model.generate(inputs, **generate_kwargs)` would run, and generate nothing.

    The inputs may be left out. Of a batch that mixes a config's tasks, this explains the first.
    A call that would be refused raises the same error here.
    """
    check_generates(host := inner_model(model))
    kwargs = generate_kwargs | ({} if inputs is None else {host.main_input_name: inputs})
    custom, calls = kwargs.get("custom_generate"), [GenerateCall.of(host, kwargs)]
    if custom not in (None, beam_search):
        return _in_transformers(calls[0], Route(None, "the call has a custom_generate of its own", cure="leave it out"))
    if custom is None and ENABLED not in vars(host):
        return _in_transformers(calls[0], Route(None, "the model is not enabled", cure="call enable(model)"))
    has_inputs = any(kwargs.get(name) is not None for name in (*_INPUTS, host.main_input_name))
    if not has_inputs and host.main_input_name == "input_ids" and not calls[0].config.tasks:  # it would fit no task
        ones = torch.ones(1, 1, dtype=torch.int64, device=device_of(host))
        kwargs, has_inputs = kwargs | {"input_ids": ones, "attention_mask": ones}, True
    if kwargs.get("streamer") is not None:
        kwargs["streamer"] = SimpleNamespace(put=lambda prompts: None)

    def hear(chosen: Route, basis: GenerateCall | LoopInputs) -> None:
        if isinstance(basis, GenerateCall):
            calls.append(basis.with_settings(chosen.settings))
        if (search := chosen.search) is None:
            raise _Decided(_in_transformers(calls[-1], chosen))
        if isinstance(basis, LoopInputs):
            planned = engine_call(basis, search, own_caps=chosen.own_caps)
            choice = choose_decoder(basis.model, planned.requests, **decoder_wishes(planned.requests, planned.search))
            raise _Decided(_in_engine(calls[-1], planned.search, choice))
        if not has_inputs:
            raise _Decided(_in_engine(calls[-1], search, choose_decoder(host, **decoder_wishes((), search))))

    before = listener.set(hear)
    try:
        if has_inputs:
            model.generate(**kwargs)
        else:
            route(calls[0])
    except _Decided as decided:
        return decided.args[0]
    finally:
        listener.reset(before)
    return _in_transformers(calls[-1], Route(None, f"{type(host).__name__}'s generate() has a loop of its own"))


def _in_engine(call: GenerateCall, search: Search, choice: DecoderChoice) -> Explanation:
    parts = [_kind_of_search(call)]
    if search.num_beams > 1:
        parts.append(f"length_penalty={search.length_penalty:g}" if search.scorer is None else repr(search.scorer))
        parts += [f"{name}={value!r}" for name, value in changed(search).items() if _is_shown(name)]
    parts += ["learned rewards"] * (search.rewards is not None)
    return Explanation(choice.decoder, choice.kernels, choice.int8, ", ".join(parts), choice.slowdowns)


def _is_shown(name: str) -> bool:
    return name not in ("num_beams", "int8") and OPTIONS[name].decides


def _in_transformers(call: GenerateCall, chosen: Route) -> Explanation:
    return Explanation("transformers", TORCH, False, _kind_of_search(call), (chosen.slowdown,))


def _kind_of_search(call: GenerateCall) -> str:
    beams, samples = call.setting("num_beams") or 1, call.setting("do_sample")
    if beams == 1:
        return "sampling" if samples else "greedy search"
    return f"beam {'sampling' if samples else 'search'}, num_beams={beams}"
