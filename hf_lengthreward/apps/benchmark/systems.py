"""The systems that are compared. Each takes a batch of texts to their outputs, tokenizing included."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from .meters import System

OURS, TRANSFORMERS, CTRANSLATE2 = "ours", "Transformers", "CTranslate2"


def search_settings(model: Any, num_beams: int) -> dict[str, Any]:
    """What every system is told. `early_stopping=True` is CTranslate2's stop rule, and Transformers' fastest."""
    settings = {"num_beams": num_beams, "do_sample": False, "max_length": _max_length(model.generation_config)}
    return settings | ({"early_stopping": True} if num_beams > 1 else {})


def _max_length(generation_config: Any) -> int:
    return min(200, generation_config.max_length or 200)


def generate(model: Any, tokenizer: Any, texts: Sequence[str], num_beams: int, **options: Any) -> list[str]:
    """Ours if the model is enabled, and else Transformers'."""
    inputs = tokenizer(list(texts), padding=True, return_tensors="pt", return_token_type_ids=False).to(model.device)
    found = model.generate(**inputs, **search_settings(model, num_beams) | options)
    return tokenizer.batch_decode(getattr(found, "sequences", found).tolist(), skip_special_tokens=True)


def import_ctranslate2() -> Any:
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        os.environ.setdefault("CT2_FORCE_CPU_ISA", "AVX512")  # it stops at AVX2 unless asked
    import ctranslate2

    return ctranslate2


def convert(model: str, folder: Path) -> None:
    """Write CTranslate2's copy of a model."""
    import_ctranslate2().converters.TransformersConverter(model).convert(str(folder), force=True)


def load_ctranslate2(folder: Path, tokenizer: Any, own: Any, device: torch.device, precision: str) -> System:
    """A converted model, with as many threads as torch has. It follows `own`, the model's generation config."""
    translator = import_ctranslate2().Translator(
        str(folder),
        device.type,
        device_index=device.index or 0,
        compute_type=precision,
        intra_threads=torch.get_num_threads(),
        max_queued_batches=-1,
    )
    first = None if own.forced_bos_token_id is None else tokenizer.convert_ids_to_tokens([own.forced_bos_token_id])
    settings = {  # its lengths do not count the decoder's start token, nor a forced end token
        "max_decoding_length": _max_length(own) - 1 - (own.forced_eos_token_id is not None),
        "min_decoding_length": max(0, (own.min_length or 0) - 1),
        "length_penalty": 1 if own.length_penalty is None else own.length_penalty,
        "no_repeat_ngram_size": own.no_repeat_ngram_size or 0,
        "repetition_penalty": own.repetition_penalty or 1,
    }

    def translate(texts: Sequence[str], num_beams: int, **options: Any) -> list[str]:
        sources = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(list(texts)).input_ids]
        prefixes = first and [first] * len(sources)
        results = translator.translate_batch(sources, prefixes, beam_size=num_beams, **settings | options)
        ids = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        return tokenizer.batch_decode(ids, skip_special_tokens=True)

    return translate
