"""Every use of a name that Transformers does not promise to keep. `tests/core/test_internals.py` tries each one.

When a release of Transformers breaks the package, look here first. Importing this module loads no library.
"""

import inspect
from collections.abc import Callable, Iterator
from types import FrameType, SimpleNamespace
from typing import Any

# While a generation config has this key set, loading it drops the keys that Transformers does not know.
FROM_MODEL_CONFIG = "_from_model_config"
COMMIT_HASH = "_commit_hash"  # the attribute in which older versions keep a config's commit on the Hub


def device_of(model: Any) -> Any:
    """Where the model computes. If accelerate has offloaded its first weight, `model.device` is only "meta"."""
    import torch

    if (device := model.device).type != "meta":
        return device
    used = (getattr(getattr(module, "_hf_hook", None), "execution_device", None) for module in model.modules())
    return next((torch.device(each) for each in used if each is not None), device)


def prepare_generation_config(model: Any, **settings: Any) -> Any:
    """The model's generation config under `settings`, with every default filled in."""
    config, _ = model._prepare_generation_config(None, **settings)
    model._prepare_special_tokens(config, True, device=device_of(model))
    return config


def start_tokens(config: Any) -> tuple[int, ...] | None:
    """The decoder's prompt under a prepared generation config."""
    start = config._decoder_start_token_tensor
    return None if start is None else tuple(start.flatten().tolist())


def output_padding(config: Any) -> int:
    """What Transformers pads its outputs with. Its beam search takes the end token if the padding token is 0."""
    pad, ends = config._pad_token_tensor, config._eos_token_tensor
    if config.num_beams == 1 and pad is not None:
        return int(pad)
    return int(pad or (0 if ends is None else ends.flatten()[0]))


def logits_processors(model: Any, config: Any, source_ids: Any) -> Any:
    """Those of a prepared generation config, for a decoder prompt of one token."""
    from transformers import LogitsProcessorList

    return model._get_logits_processor(config, 1, source_ids, None, LogitsProcessorList(), device_of(model), {})


def stopping_criteria(model: Any, config: Any) -> Any:
    from transformers import StoppingCriteriaList

    return model._get_stopping_criteria(config, StoppingCriteriaList())


def allowed_tokens_function(processor: Any) -> Callable[..., Any]:
    """The caller's function inside a `PrefixConstrainedLogitsProcessor`."""
    return processor._prefix_allowed_tokens_fn


def own_loop(model: Any, num_beams: int) -> Callable[..., Any]:
    """Transformers' decoding loop. It takes the same arguments as a `custom_generate` callable, less the model."""
    return model._sample if num_beams == 1 else model._beam_search


def has_own_loop(model: Any) -> bool:
    """Whether the model's class has changed `generate()` or its loop for one beam, as those for speech and music do."""
    from transformers import GenerationMixin

    names = ("_sample",) if is_whisper(model) else ("_sample", "generate")
    return any(getattr(type(model), name, None) is not getattr(GenerationMixin, name) for name in names)


def sorts_beam_samples() -> bool:
    """Whether beam sampling sorts the continuations that it has drawn. Version 5.17 does not."""
    from transformers import GenerationMixin

    return "sort" in GenerationMixin._get_top_k_continuations.__code__.co_names


class EncoderArguments(dict): ...


class PostponedEncoder:
    """Stands in for an encoder while `generate()` prepares a call, and returns its arguments in place of an output."""

    def __init__(self, encoder: Any) -> None:
        self.forward = encoder.forward  # generate() reads its signature
        self._hf_hook = SimpleNamespace()  # generate() writes to this if the model is spread over devices

    def __call__(self, **arguments: Any) -> EncoderArguments:
        return EncoderArguments(arguments)


def next_model_kwargs(model: Any, outputs: Any, model_kwargs: dict[str, Any], tokens: int = 1) -> dict[str, Any]:
    """A model's arguments for the step after `outputs`, which has added so many `tokens`."""
    return model._update_model_kwargs_for_generation(outputs, model_kwargs, model.config.is_encoder_decoder, tokens)


def own_cache_reordering(model: Any) -> Callable[..., Any] | None:
    """The few models whose KV cache has a form of its own have a function of (cache, rows) for it."""
    return getattr(model, "_reorder_cache", None)


def has_dynamic_cache(model: Any) -> bool:
    return model._supports_default_dynamic_cache()


def attention_implementation(model: Any) -> str:
    return model.config._attn_implementation or "eager"


def only_captures_outputs(hook: Any) -> bool:
    """Transformers leaves hooks on a model that has once returned its attentions or hidden states."""
    return getattr(hook, "__module__", None) == "transformers.utils.output_capturing"


def t5_position_buckets(attention: Any, distances: Any) -> Any:
    """For each distance from a query to a key, its row in the layer's relative position bias."""
    if attention.config.model_type == "umt5":
        return attention._relative_position_bucket(distances)
    sizes = attention.relative_attention_num_buckets, attention.relative_attention_max_distance
    return attention._relative_position_bucket(distances, not attention.is_decoder, *sizes)


def is_whisper(model: Any) -> bool:
    """Whether this is Transformers' own Whisper with an encoder, and no subclass of it."""
    return type(model).__module__ == "transformers.models.whisper.modeling_whisper" and model.config.is_encoder_decoder


def is_sharded(model: Any) -> bool:
    from transformers.integrations import is_deepspeed_zero3_enabled
    from transformers.integrations.fsdp import is_fsdp_managed_module

    return is_deepspeed_zero3_enabled() or is_fsdp_managed_module(model)


def running_generation_config() -> Any:
    """That of the loop of Transformers that has called us, or None. A logits processor is not told it."""
    from transformers import GenerationConfig

    for frame in _callers():
        if frame.f_globals.get("__name__") == "transformers.generation.utils":
            config = frame.f_locals.get("generation_config")
            return config if isinstance(config, GenerationConfig) else None
    return None


def trainer_frames() -> Iterator[dict[str, Any]]:
    """The variables of each running method of a Trainer, innermost first. A callback is not told its Trainer."""
    from transformers import Trainer

    for frame in _callers():
        if frame.f_code.co_varnames[:1] == ("self",) and isinstance(frame.f_locals.get("self"), Trainer):
            yield frame.f_locals


def pipeline_batch_size(pipeline: Any) -> int | None:
    """The one that a pipeline was made with."""
    return pipeline._batch_size


def custom_generate_repo() -> str | None:
    """The folder or repo whose `custom_generate` module is running. Transformers does not tell the module."""
    given = (frame.f_locals.get("custom_generate") for frame in _callers() if frame.f_code.co_name == "generate")
    return next((each for each in given if isinstance(each, str)), None)


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame
