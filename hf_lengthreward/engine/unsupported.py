"""The settings of Transformers that our loop cannot honour."""

from collections.abc import Callable
from typing import Any

import torch
from transformers.integrations import is_deepspeed_zero3_enabled
from transformers.integrations.fsdp import is_fsdp_managed_module

from ..errors import InputError

# Each option that our loop does not implement, with the values besides None that leave it off.
_UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    "assistant_early_exit": (),
    "assistant_model": (),
    "cache": (),
    "cache_implementation": ("dynamic", "hybrid"),
    "constraints": (),
    "do_sample": (False,),
    "dola_layers": (),
    "guidance_scale": (1,),
    "low_memory": (False,),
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


def sharding(model: Any) -> list[str]:
    """The setting that a sharded model implies: all its ranks must take every step together."""
    sharded = is_deepspeed_zero3_enabled() or is_fsdp_managed_module(model)
    return ["synced_gpus"] * (sharded and torch.distributed.is_initialized() and torch.distributed.get_world_size() > 1)


def unsupported_options(setting: Callable[[str], Any]) -> list[str]:
    return [name for name, off in _UNSUPPORTED.items() if setting(name) is not None and setting(name) not in off]


def refuse_unsupported(names: list[str], advice: str = "") -> None:
    if names:
        sharded = " (a sharded model: gather its weights first)" if "synced_gpus" in names else ""
        raise InputError(f"hf_lengthreward's beam search does not support {', '.join(names)}{sharded}{advice}")
