"""Which decoder serves a call, and how it is started on some of the call's sentences."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from ..decoders import Decoder, GenericDecoder, NativeDecoder, encode, read_network, trimmed, why_not_native
from ..decoders.generic import CACHE_NAMES
from ..errors import InputError
from .prepared import Prepared

logger = logging.getLogger(__name__)

Start = Callable[[np.ndarray], Decoder]  # places in the batch → a decoder before its first step

# Inputs that only the model's own encoder or decoder understands.
_OTHER_INPUTS = ("encoder_outputs", "inputs_embeds", "decoder_inputs_embeds", "decoder_attention_mask")
_NATIVE_KWARGS = {"attention_mask", "encoder_outputs", "use_cache", "logits_to_keep", *CACHE_NAMES}


def skipping_the_encoder(model: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """What to add to a call of `generate()` if the native encoder can do the work, else nothing.

    An encoder output of no width keeps Transformers from running its own, and from repeating the result for each beam.
    """
    ids = next((x for x in (*args, kwargs.get("inputs"), kwargs.get("input_ids")) if x is not None), None)
    if not isinstance(ids, Tensor) or ids.dim() != 2 or not ids.numel():
        return {}
    mask = kwargs.get("attention_mask")
    if mask is not None and not (mask.shape == ids.shape and mask.any(1).all()):
        return {}
    if any(kwargs.get(name) is not None for name in _OTHER_INPUTS) or why_not_native(model):
        return {}
    return {"encoder_outputs": BaseModelOutput(last_hidden_state=torch.empty(*ids.shape, 0, device=ids.device))}


class Starter:
    def __init__(self, call: Prepared, *, int8: bool, logits_will_do: bool) -> None:
        self._call, self._normalize = call, not logits_will_do
        self._skipped_encoder = call.encoded.shape[-1] == 0
        reason = None if self._skipped_encoder else _why_generic(call)
        if reason and int8:
            raise InputError(f"int8 needs the native decoder, which cannot run this model: {reason}")
        if reason:
            logger.debug("Using the generic decoder: %s", reason)
        self._network = None if reason else read_network(call.model, int8=int8)

    def for_group(self, group: np.ndarray) -> Start:
        """Encode `group` once, for all the searches over it or over a part of it."""
        call, network = self._call, self._network
        if network is None:
            beams = call.settings.num_beams
            return lambda part: GenericDecoder(call.model, call.model_kwargs, part * beams, call.prompts.device)
        source = call.source if self._skipped_encoder else call.encoded
        assert source is not None
        source, mask = trimmed(*(x[group].to(call.model.device) for x in (source, call.source_mask)))
        encoded = encode(network.encoder(), source, mask) if self._skipped_encoder else source
        places = {sentence: place for place, sentence in enumerate(group.tolist())}

        def start(part: np.ndarray) -> Decoder:
            rows = [places[sentence] for sentence in part.tolist()]
            return NativeDecoder(network, encoded[rows], mask[rows], normalize=self._normalize)

        return start


def _why_generic(call: Prepared) -> str | None:
    others = sorted(name for name, value in call.model_kwargs.items() if value is not None)
    others = [name for name in others if name not in _NATIVE_KWARGS]
    if others or not call.source_mask.any(1).all():
        return f"the call has {', '.join(others) or 'an empty source'}"
    return why_not_native(call.model)
