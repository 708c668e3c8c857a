"""Time Whisper's beam search: ours, Transformers' and CTranslate2's.

    python -m recipes.benchmark.speech clips/*.wav --converted whisper-ctranslate2

The clips are English, at most 30 s long, in 16-bit mono at 16 kHz. Their spectrograms are not timed.
"""

import argparse
import wave
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as tf

import hf_lengthreward as hlr

from .systems import convert, load_ctranslate2
from .turns import System, compare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", nargs="+")
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--num-beams", type=int, default=5)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--their-batch-sizes", type=int, nargs="+", default=[1, 8], help="those of Transformers")
    parser.add_argument("--converted", type=Path, help="a folder for CTranslate2's copy; without it, it is left out")
    args = parser.parse_args()
    processor, load = tf.AutoProcessor.from_pretrained(args.model), tf.WhisperForConditionalGeneration.from_pretrained
    clips = list(processor([*map(_samples, args.clips)], sampling_rate=16_000, return_tensors="np").input_features)
    generate, plain = partial(_generate, args.num_beams), load(args.model, dtype="float32")
    systems: dict[str, tuple[System, int]] = {
        f"transformers ({size})": (partial(generate, plain), size) for size in args.their_batch_sizes
    }
    if args.converted and not (args.converted / "model.bin").exists():
        convert(args.model, args.converted)
    for precision in ("float32", "int8"):
        model = hlr.enable(load(args.model, dtype="float32"), int8=precision == "int8")
        systems[f"ours, {precision}"] = partial(generate, model), args.batch_size
        if args.converted:
            systems[f"ctranslate2, {precision}"] = _ctranslate2(args, precision, processor.tokenizer), args.batch_size
    outputs = compare(systems, clips, 200)
    for name, rows in outputs.items():
        for ours, theirs in zip(rows, next(iter(outputs.values())), strict=True):
            if ours != theirs:
                print(f"{name}:{processor.decode(ours)}\ntransformers:{processor.decode(theirs)}")


def _samples(path: str) -> np.ndarray:
    with wave.open(path) as clip:
        if clip.getparams()[:3] != (1, 2, 16_000):
            raise SystemExit(f"{path} is not in 16-bit mono at 16 kHz")
        return np.frombuffer(clip.readframes(clip.getnframes()), "<i2").astype(np.float32) / 2**15


def _generate(num_beams: int, model: Any, clips: Sequence[np.ndarray], most_tokens: int) -> list[list[int]]:
    # early_stopping=True is CTranslate2's stop rule, and Transformers' fastest.
    options = {"num_beams": num_beams, "max_new_tokens": most_tokens, "early_stopping": True}
    rows = model.generate(torch.from_numpy(np.stack(clips)), language="en", task="transcribe", **options).tolist()
    return [[token for token in row if token < model.generation_config.eos_token_id] for row in rows]


def _ctranslate2(args: argparse.Namespace, precision: str, tokenizer: Any) -> System:
    ctranslate2 = load_ctranslate2()
    model = ctranslate2.models.Whisper(str(args.converted), compute_type=precision, intra_threads=1)
    prompt = tokenizer.convert_tokens_to_ids(["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"])

    def transcribe(clips: Sequence[np.ndarray], most_tokens: int) -> list[list[int]]:
        features, most = ctranslate2.StorageView.from_array(np.stack(clips)), 2 * (most_tokens + len(prompt))
        results = model.generate(features, [prompt] * len(clips), beam_size=args.num_beams, max_length=most)
        return [result.sequences_ids[0] for result in results]

    return transcribe


if __name__ == "__main__":
    main()
