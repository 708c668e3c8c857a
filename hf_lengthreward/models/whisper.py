"""Whisper as a `Network`."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .bart import read_stack
from .network import Network, Product


def read_whisper(model: Any, product: Product) -> Network:
    body = model.model
    return Network(
        encoder=lambda: replace(read_stack(body.encoder, product), embed=partial(_embed_audio, body.encoder)),
        decoder=replace(read_stack(body.decoder, product), embed=partial(_embed_text, body.decoder)),
        output=product(model.proj_out),
        vocabulary=model.proj_out.weight.shape[0],
    )


def _embed_text(decoder: Any, ids: Tensor, start: Any) -> Tensor:
    """`start` may be [rows, 1]. Unlike BART, Whisper never applies its embed_scale."""
    return (
        decoder.embed_tokens(ids).float()
        + decoder.embed_positions.weight[start + torch.arange(ids.shape[1], device=ids.device)]
    )


def _embed_audio(encoder: Any, features: Tensor, start: int) -> Tensor:
    frames = F.gelu(encoder.conv2(F.gelu(encoder.conv1(features))))
    return (frames.mT.float() + encoder.embed_positions.weight[: frames.shape[-1]]).contiguous()
