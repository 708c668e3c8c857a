"""One translation, token by token: its score so far, and what stopping there would score."""

from typing import Any

import torch

from ..config import LengthConfig
from ..tokenizer import PromptCodec, codec_for, resolve_codes

Trace = dict[str, list[tuple[int, float]]]  # "running" and "stopping": (tokens, log-probability)


@torch.no_grad()
def trace(model: Any, tokenizer: Any, config: LengthConfig, source: str, tokens: tuple[int, ...]) -> Trace | None:
    """Force the model through `tokens`. None for a source that was too long to be decoded in one piece."""
    codes = resolve_codes(config, tokenizer, model.generation_config)
    codec = codec_for(model, tokenizer, codes, config)
    (source_ids,) = codec.encode([source.strip()])
    if len(source_ids) > codec.source_limit:
        return None
    settings = model.generation_config.to_dict() | dict(codes.generate_kwargs)
    start = settings["decoder_start_token_id"]
    prompt = settings["bos_token_id"] if start is None else start
    inputs = {"input_ids": source_ids, "decoder_input_ids": (prompt, *tokens[:-1])}
    if isinstance(codec, PromptCodec):
        inputs, settings["eos_token_id"] = {"input_ids": (*codec.contexts([source_ids])[0], *tokens[:-1])}, codec.end_id
    logits = model(**{name: torch.tensor([ids], device=model.device) for name, ids in inputs.items()}).logits
    log_probs = logits[0, -len(tokens) :].float().log_softmax(-1).cpu()  # [tokens, vocabulary]
    steps = log_probs[range(len(tokens)), list(tokens)]
    forced = int(settings.get("forced_bos_token_id") is not None)  # it scores 0, and no output ends before it
    steps[:forced] = 0
    running = steps.cumsum(0)
    stopping = running - steps + log_probs[:, torch.tensor(settings["eos_token_id"]).flatten()].amax(-1)
    return {"running": list(enumerate(running.tolist(), 1)), "stopping": list(enumerate(stopping.tolist(), 1))[forced:]}
