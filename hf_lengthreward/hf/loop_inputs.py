"""What `generate()` hands to a decoding loop, and the requests that it comes to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ..engine.processors import Layout
from ..engine.settings import Settings, blank_request
from ..errors import InputError
from ..models.inputs import select_rows, source_mask
from ..options import Search
from ..search import Request
from ..wrappers import twin_of
from .prompts import read_sources, why_not_ours
from .whisper import encoding_once, is_whisper


@dataclass(frozen=True)
class LoopInputs:
    """All tensors but `source` are repeated for each beam."""

    model: Any
    source: Tensor | None
    prompts: Tensor
    settings: Settings
    model_kwargs: dict[str, Any]
    features: dict[str, Any] | None = None  # the encoder's arguments, if it has not run yet
    source_ids: Any = None  # the caller's: the text within each prompt of a decoder-only model

    def obstacle(self) -> str | None:
        """Why the engine cannot run this call, if it cannot."""
        if self.model.config.is_encoder_decoder:
            return None if self.source_ids is None else "source_ids is for decoder-only models"
        return why_not_ours(self.model, self.prompts, self.model_kwargs)

    def with_checked_mask(self) -> "LoopInputs":
        """A mask of the wrong shape is refused, unless it hides nothing from an encoder: Transformers ignores that."""
        mask, encoded = self.model_kwargs.get("attention_mask"), self.model_kwargs.get("encoder_outputs")
        source = self.source if encoded is None else encoded[0]
        if mask is None or source is None or is_whisper(self.model):
            return self
        is_text = self.model.main_input_name == "input_ids"  # the encoders of audio and images shorten their input
        shape = len(self.prompts), source.shape[1] if is_text else mask.shape[-1]
        if mask.shape == shape:
            return self
        if not (self.model.config.is_encoder_decoder and mask.all()):
            shapes = [(rows // self.settings.config.num_beams, *rest) for rows, *rest in (mask.shape, shape)]
            raise InputError("attention_mask has the shape {}, but the input needs {}".format(*shapes))
        ones = {"attention_mask": mask.new_ones(shape)}
        return replace(self, model_kwargs=self.model_kwargs | ones, features=self.features and self.features | ones)

    def layout(self) -> Layout:
        config = self.settings.config
        pad, ends = config._pad_token_tensor, config._eos_token_tensor
        # Transformers pads beam search outputs with the end token where the padding token is 0 or absent.
        padding = ends.flatten()[0] if ends is not None and (pad is None or not pad) else pad
        prompts = self.prompts[:: config.num_beams].cpu().numpy()
        return Layout(prompts, config.num_beams, 0 if padding is None else int(padding), self.prompts.device)

    def requests(self, layout: Layout, search: Search, *, own_caps: bool) -> list[Request]:
        width = layout.prompts.shape[1]
        blank = blank_request(self.settings, width, layout, own_cap=own_caps, drop_in=search.is_drop_in)
        if not self.model.config.is_encoder_decoder:
            contexts = self._sources(layout)
            sources = read_sources(self.source_ids, contexts, search, self.settings.config.pad_token_id)
            parts = zip(sources, map(tuple, layout.prompts.tolist()), contexts, strict=True)
            return [replace(blank, source=source, prompt=prompt, context=context) for source, prompt, context in parts]
        # Whisper's layers never read this mask, and its generate() repeats and drops clips without their rows of it.
        unread = "attention_mask" if is_whisper(self.model) else None
        requests, kwargs = [], {name: value for name, value in self.model_kwargs.items() if name != unread}
        for place, (prompt, source) in enumerate(zip(layout.prompts.tolist(), self._sources(layout), strict=True)):
            row = slice(place * layout.num_beams, place * layout.num_beams + 1)
            features, model_kwargs = select_rows(self.features or {}, row), select_rows(kwargs, row)
            requests.append(
                replace(blank, source=source, prompt=tuple(prompt), features=features, model_kwargs=model_kwargs)
            )
        return requests

    def _sources(self, layout: Layout) -> list[tuple[int, ...]]:
        if self.source is None or self.source.dim() != 2 or self.source.is_floating_point():
            return [()] * len(layout.prompts)
        mask = self.model_kwargs.get("attention_mask")
        real = source_mask(self.source, None if mask is None else mask[:: layout.num_beams]).cpu().numpy()
        return [tuple(ids[kept].tolist()) for ids, kept in zip(self.source.cpu().numpy(), real, strict=True)]

    def run_on_transformers(self) -> Any:
        """Finish the call in Transformers' own loop after all."""
        config, kwargs = self.settings.config, dict(self.model_kwargs)
        if self.features is not None:
            copies = max(config.num_beams, config.num_return_sequences)
            encoded = self.model.get_encoder()(**select_rows(self.features, slice(None, None, copies)))
            kwargs["encoder_outputs"] = select_rows(encoded, torch.arange(len(self.prompts)) // copies)
        loop = self.model._sample if config.num_beams == 1 else self.model._beam_search
        return loop(self.prompts, self.settings.processors, self.settings.criteria, config, **kwargs)


def generate_without_encoding(
    model: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any], loop: Callable[[LoopInputs], Any], int8: bool | None
) -> Any:
    """Have the model's own `generate()` prepare a call for `loop`, but leave the encoding to the engine.

    Transformers would encode the whole call at once, and repeat the result for each beam. So it runs on a twin of the
    model, whose encoder only hands back its arguments.
    """

    class Arguments(dict): ...

    class StandIn(SimpleNamespace):
        def __call__(self, **features: Any) -> Arguments:
            return Arguments(features)

    def custom_generate(
        twin: Any,
        input_ids: Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        inputs_tensor: Tensor | None = None,
        source_ids: Any = None,
        **model_kwargs: Any,
    ) -> Any:
        postponed = isinstance(model_kwargs.get("encoder_outputs"), Arguments)
        features = dict(model_kwargs.pop("encoder_outputs")) if postponed else None
        settings = Settings(generation_config, logits_processor, stopping_criteria)
        return loop(LoopInputs(model, inputs_tensor, input_ids, settings, model_kwargs, features, source_ids))

    if is_whisper(model):
        twin = encoding_once(model, int8)
    elif model.config.is_encoder_decoder:
        stand_in = StandIn(forward=model.get_encoder().forward, _hf_hook=SimpleNamespace())
        twin = twin_of(model, get_encoder=lambda modality=None: model.get_encoder(modality) if modality else stand_in)
    else:
        twin = model
    return type(model).generate(twin, *args, **{**kwargs, "custom_generate": custom_generate})
