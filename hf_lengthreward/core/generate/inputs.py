"""What `generate()` hands to a decoding loop, and the requests that it comes to."""

import copy
import hashlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import (
    EosTokenCriteria,
    ForcedEOSTokenLogitsProcessor,
    MaxLengthCriteria,
    MaxTimeCriteria,
    StoppingCriteriaList,
    StopStringCriteria,
)
from transformers.modeling_outputs import BaseModelOutput

from hf_lengthreward.errors import InputError

from .. import internals
from ..decoders.causal import why_not_causal
from ..decoders.choice import decoder_maker
from ..decoders.decoder import CACHE_NAMES, ModelInput, select_rows, source_mask
from ..decoders.whisper import WhisperDecoder
from ..engine.processors import Layout
from ..engine.settings import blank_request
from ..internals import is_whisper
from ..options import Search
from ..scorers import apply_scorer
from ..search.strategy import Request
from ..wrappers import twin_of
from .kv_output import filled_on_use

# What a call on a decoder-only model may pass to `forward`, beside the prompts.
_OF_TEXT = {"attention_mask", "labels", "position_ids", "use_cache", "logits_to_keep", *CACHE_NAMES}
_HOLD_MAX_LENGTH = (ForcedEOSTokenLogitsProcessor, MaxLengthCriteria)


@dataclass(frozen=True)
class LoopInputs:
    """All tensors but `source` are repeated for each beam."""

    model: Any
    source: Tensor | None
    prompts: Tensor
    config: Any  # the GenerationConfig, with every default filled in
    processors: Any
    criteria: Any
    model_kwargs: dict[str, Any]
    source_ids: Any = None  # the caller's: the text within each prompt of a decoder-only model
    features: dict[str, Any] | None = None  # the encoder's arguments, if it has not run yet
    streamer: Any = None
    tokenizer: Any = None  # the caller's

    @property
    def copies(self) -> int:
        """How many rows each input has."""
        return max(self.config.num_beams, self.config.num_return_sequences)

    def obstacle(self) -> str | None:
        """Why the engine cannot run this call, if it cannot."""
        kinds = {type(criterion) for criterion in self.criteria} - {MaxLengthCriteria, MaxTimeCriteria}
        if self.config.num_beams == 1 and kinds and EosTokenCriteria not in kinds and len(self.prompts) > 1:
            return "without an eos_token_id, a row goes on after your stopping criteria have stopped it"
        if self.model.config.is_encoder_decoder:
            return None if self.source_ids is None else "source_ids is for decoder-only models"
        if reason := why_not_causal(self.model):
            return reason
        given = {name for name, value in self.model_kwargs.items() if not _is_unset(value)}
        if others := sorted(given - _OF_TEXT):
            return f"the call has {', '.join(others)}"
        mask, positions = self.model_kwargs.get("attention_mask"), self.model_kwargs.get("position_ids")
        mask = torch.ones_like(self.prompts) if mask is None else mask.long()
        if not mask[:, -1].all() or (mask.diff() < 0).any():
            return "a prompt is empty, or not padded on the left: set tokenizer.padding_side = 'left'"
        if positions is not None and ((positions != mask.cumsum(1) - 1) & mask.bool()).any():
            return "the call has position_ids of its own"
        return None

    def with_max_length(self, limit: int) -> "LoopInputs":
        """As `generate()` would have prepared them for this `max_length`. The caller's objects are not changed."""

        def moved(part: Any) -> Any:
            if (part is self.config or type(part) in _HOLD_MAX_LENGTH) and part.max_length == self.config.max_length:
                part = copy.copy(part)
                part.max_length = limit
            return part

        processors, criteria = [*map(moved, self.processors)], [*map(moved, self.criteria)]
        return replace(self, config=moved(self.config), processors=processors, criteria=criteria)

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
            shapes = [(rows // self.copies, *rest) for rows, *rest in (mask.shape, shape)]
            raise InputError("attention_mask has the shape {}, but the input needs {}".format(*shapes))
        ones = {"attention_mask": mask.new_ones(shape)}
        return replace(self, model_kwargs=self.model_kwargs | ones, features=self.features and self.features | ones)

    def layout(self) -> Layout:
        if not len(self.prompts):
            raise InputError("the batch is empty: pass at least one input")
        prompts = self.prompts[:: self.config.num_beams].cpu().numpy()
        padding, copies = internals.output_padding(self.config), self.copies // self.config.num_beams
        return Layout(prompts, self.config.num_beams, padding, self.prompts.device, copies)

    def requests(self, layout: Layout, search: Search, *, own_caps: bool) -> list[Request]:
        width = layout.prompts.shape[1]
        blank = blank_request(
            self.config, self.processors, self.criteria, width, layout, own_cap=own_caps, drop_in=search.is_drop_in
        )
        if not self.model.config.is_encoder_decoder:
            contexts = self._sources(layout)
            source_ids = self.source_ids if layout.num_beams > 1 else None
            sources = _sources_in_prompts(source_ids, contexts, search, self.config.pad_token_id)
            parts = zip(sources, map(tuple, layout.prompts.tolist()), contexts, strict=True)
            return [replace(blank, source=source, prompt=prompt, context=context) for source, prompt, context in parts]
        # Whisper's layers never read this mask, and its generate() repeats and drops clips without their rows of it.
        # No model is given `labels` while it generates, though `Seq2SeqTrainer` passes them.
        unread = {"labels", *["attention_mask"] * is_whisper(self.model)}
        mask = self.model_kwargs.get("decoder_attention_mask")
        if mask is not None and mask.shape == self.prompts.shape and mask.all():
            unread.add("decoder_attention_mask")
        requests, kwargs = [], {name: value for name, value in self.model_kwargs.items() if name not in unread}
        for_encoder = {name: value for name, value in (self.features or {}).items() if name != "labels"}
        for place, (prompt, source) in enumerate(zip(layout.prompts.tolist(), self._sources(layout), strict=True)):
            row = slice(place * layout.num_beams, place * layout.num_beams + 1)
            features, model_kwargs = select_rows(for_encoder, row), select_rows(kwargs, row)
            requests.append(
                replace(blank, source=source, prompt=tuple(prompt), features=features, model_kwargs=model_kwargs)
            )
        return requests

    def has_source_tokens(self) -> bool:
        """Given only an encoder's output, Transformers makes up a source of −100s."""
        source = self.source
        return source is not None and source.dim() == 2 and not source.is_floating_point() and bool((source >= 0).any())

    def _sources(self, layout: Layout) -> list[tuple[int, ...]]:
        if self.source is None or self.source.dim() != 2 or self.source.is_floating_point():
            return [()] * len(layout.prompts)
        mask = self.model_kwargs.get("attention_mask")
        real = source_mask(self.source, None if mask is None else mask[:: self.copies]).cpu().numpy()
        sources = [tuple(ids[kept].tolist()) for ids, kept in zip(self.source.cpu().numpy(), real, strict=True)]
        return [source for source in sources for _ in range(layout.copies)]

    def run_on_transformers(self) -> Any:
        """Finish the call in Transformers' own loop after all."""
        loop = internals.own_loop(self.model, self.config.num_beams)
        streams = {} if self.streamer is None else {"streamer": self.streamer}
        return loop(self.prompts, self.processors, self.criteria, self.config, **streams, **self._encoded_kwargs())

    def cache_after(self, sequences: Tensor) -> dict[str, Any]:
        """The field of `generate()`'s output that holds the KV cache of the `sequences`, less their last tokens."""
        name = next((name for name in CACHE_NAMES if self.model_kwargs.get(name) is not None), None)

        @torch.no_grad()
        def fill(cache: Any) -> None:
            model, each = self.model, self.config.num_return_sequences
            rows = torch.arange(len(sequences)) // each * self.copies
            kwargs = select_rows(self._encoded_kwargs(), rows) | {name: cache}
            if added := sequences.shape[1] - 1 - self.prompts.shape[1]:
                kwargs = internals.next_model_kwargs(model, {}, kwargs, added)
            model(**model.prepare_inputs_for_generation(sequences[:, :-1], is_first_iteration=True, **kwargs))

        sequences = sequences.clone()  # the caller may change its own
        return {} if name is None else {name: filled_on_use(copy.deepcopy(self.model_kwargs[name]), fill)}

    def _encoded_kwargs(self) -> dict[str, Any]:
        """The arguments of `forward` as Transformers would have them, with the encoder's output."""
        if self.features is None:
            return dict(self.model_kwargs)
        encoded = self.model.get_encoder()(**select_rows(self.features, slice(None, None, self.copies)))
        rows = torch.arange(len(self.prompts)) // self.copies
        return self.model_kwargs | {"encoder_outputs": select_rows(encoded, rows)}


def generate_without_encoding(
    model: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any], loop: Callable[[LoopInputs], Any], int8: bool | None
) -> Any:
    """Have the model's own `generate()` prepare a call for `loop`, but leave the encoding to the engine.

    Transformers would encode the whole call at once, and repeat the result for each beam. So it runs on a twin of the
    model, whose encoder only hands back its arguments.
    """

    kwargs = _with_stop_strings(model, kwargs)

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
        postponed = isinstance(model_kwargs.get("encoder_outputs"), internals.EncoderArguments)
        features = dict(model_kwargs.pop("encoder_outputs")) if postponed else None
        prepared = generation_config, logits_processor, stopping_criteria, model_kwargs
        withheld = kwargs.get("streamer"), kwargs.get("tokenizer")  # Transformers does not pass these on
        return loop(LoopInputs(model, inputs_tensor, input_ids, *prepared, source_ids, features, *withheld))

    if is_whisper(model):
        twin = _encoding_once(model, int8)
    elif model.config.is_encoder_decoder:
        stand_in = internals.PostponedEncoder(model.get_encoder())
        twin = twin_of(model, get_encoder=lambda modality=None: model.get_encoder(modality) if modality else stand_in)
    else:
        twin = model
    return type(model).generate(twin, *args, **{**kwargs, "custom_generate": custom_generate})


def _with_stop_strings(model: Any, kwargs: Mapping[str, Any]) -> Mapping[str, Any]:
    """As a criterion, since Transformers does not pass the tokenizer on when the loop is not its own."""
    configs = kwargs.get("generation_config"), model.generation_config
    stops = kwargs.get("stop_strings", next(filter(None, (getattr(c, "stop_strings", None) for c in configs)), None))
    if stops is None or kwargs.get("tokenizer") is None:
        return kwargs
    criteria = [*(kwargs.get("stopping_criteria") or ()), StopStringCriteria(kwargs["tokenizer"], stops)]
    return {**kwargs, "stopping_criteria": StoppingCriteriaList(criteria), "stop_strings": None}


class _RememberingEncoder:
    """Encodes each window of audio once.

    Detecting the language, detecting silence, the search and each retry all ask for the same windows.
    """

    def __init__(self, encoder: Any, listen: Callable[[Tensor], Tensor]) -> None:
        self._encoder, self._listen = encoder, listen
        self._known: dict[bytes, Tensor] = {}  # the windows of the last call

    def __getattr__(self, name: str) -> Any:
        return getattr(self._encoder, name)

    @torch.no_grad()
    def __call__(self, input_features: Tensor, **_: Any) -> BaseModelOutput:
        config, encoder = self._encoder.config, self._encoder
        if input_features.shape[-1] != config.max_source_positions * encoder.conv1.stride[0] * encoder.conv2.stride[0]:
            return encoder(input_features)  # it has the error to raise
        keys = [hashlib.sha256(x.float().cpu().contiguous().numpy()).digest() for x in input_features.detach()]
        known = {key: self._known[key] for key in keys if key in self._known}
        if new := {key: place for place, key in enumerate(keys) if key not in known}:
            known.update(zip(new, self._listen(input_features[list(new.values())].to(encoder.device)), strict=True))
        self._known = known
        return BaseModelOutput(last_hidden_state=torch.stack([known[key] for key in keys]))


def _encoding_once(model: Any, int8: bool | None) -> Any:
    """A twin of a Whisper model for one call, with the native encoder if the model allows it."""
    decoder, own = decoder_maker(model, [ModelInput(source=(), prompt=())], int8=int8)(), model.get_encoder()
    encoder = _RememberingEncoder(own, decoder.listen if isinstance(decoder, WhisperDecoder) else lambda x: own(x)[0])
    return twin_of(model, model=twin_of(model.model, encoder=encoder), get_encoder=lambda modality=None: encoder)


def _sources_in_prompts(
    source_ids: Any, contexts: Sequence[tuple[int, ...]], search: Search, pad: int | None
) -> list[tuple[int, ...]]:
    """The tokens of the text within each prompt. Only the caller can tell them from the instruction."""
    if source_ids is None:
        if search.copy_guard or search.search_ratio or _reads_source_length(search):
            advice = "pass source_ids=tokenizer(texts, add_special_tokens=False).input_ids"
            message = "a setting of this call needs the source text, and will use the whole prompt instead"
            warnings.warn(f"{message}: {advice}", stacklevel=2)
        return list(contexts)
    rows = source_ids.tolist() if isinstance(source_ids, Tensor | np.ndarray) else source_ids
    lists = isinstance(rows, Sequence) and all(isinstance(row, list | tuple) for row in rows)
    if not lists or len(rows) != len(contexts):
        raise InputError(f"source_ids must have a list of token ids for each of the {len(contexts)} prompts")
    return [tuple(token for token in row if token != pad) for row in rows]


def _reads_source_length(search: Search) -> bool:
    return len(set(apply_scorer(search.scorer_in_force, -1.0, 20, [1, 1000]).tolist())) > 1


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, dict) and not value)
