"""The peer of `hf-lengthreward translate`: a program that loads a model and translates its input.

python -m recipes.benchmark.script MODEL BEAMS BATCH_SIZE [CTRANSLATE2_FOLDER] < input > output
"""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
import transformers as tf

from hf_lengthreward.apps.benchmark.meters import System
from hf_lengthreward.apps.benchmark.systems import generate, load_ctranslate2


def in_sorted_batches(system: System, size: int, texts: Sequence[str]) -> list[str]:
    order = sorted(range(len(texts)), key=lambda place: -len(texts[place]))
    outputs: dict[int, str] = {}
    for first in range(0, len(order), size):
        places = order[first : first + size]
        outputs |= dict(zip(places, system([texts[place] for place in places]), strict=True))
    return [outputs[place] for place in range(len(texts))]


def main(model: str, beams: str, size: str, converted: str = "") -> None:
    tokenizer = tf.AutoTokenizer.from_pretrained(model)
    if converted:
        own = tf.GenerationConfig.from_pretrained(model)
        system = load_ctranslate2(Path(converted), tokenizer, own, torch.device("cpu"), "float32")
    else:
        system = partial(generate, tf.AutoModelForSeq2SeqLM.from_pretrained(model, dtype="float32"), tokenizer)
    texts = sys.stdin.read().splitlines()
    print(*in_sorted_batches(partial(system, num_beams=int(beams)), int(size), texts), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
