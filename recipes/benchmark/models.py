"""The models, and the inputs that each is timed on."""

import argparse
import wave
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as tf

import hf_lengthreward as hlr
from hf_lengthreward.apps.benchmark import systems
from hf_lengthreward.apps.benchmark.meters import System
from hf_lengthreward.apps.benchmark.workload import PAD, VOCABULARY, random_sentences, save_random_opus_mt

T5, PREFIX = "google-t5/t5-small", "translate English to German: "
FIRST_TEST_LINE, LINES_OF_AN_ARTICLE, SHOTS = 1000, 10, 5
ON_THE_HUB = {
    "t5-small": T5,
    "bart": "facebook/bart-large-cnn",
    "whisper": "openai/whisper-base",
    "five-shot": "HuggingFaceTB/SmolLM2-135M",
}


def save_tuned_t5(folder: Path) -> None:
    """t5-small's weights happen to be exact in bfloat16, which halves our packed copy. Any fine-tuning ends that."""
    model = tf.AutoModelForSeq2SeqLM.from_pretrained(T5)
    for weight in model.parameters():
        weight.data *= 1 + 2**-20
    _save_with_t5s_tokenizer(model, folder)


def save_wide_t5(folder: Path) -> None:
    """A stand-in for opus-mt that prunes as a trained model does. t5-small's layers have opus-mt's sizes already.

    It gets opus-mt's vocabulary, filled with copies of a token that it never writes, and its ban and renormalisation.
    It also gets opus-mt's activation, since we skip the zeros of a ReLU. swish(k · x) / k is a ReLU for a large k.
    """
    model = tf.AutoModelForSeq2SeqLM.from_pretrained(T5, feed_forward_proj="swish", dense_act_fn="swish")
    for name, weight in model.named_parameters():
        weight.data *= 2**10 if name.endswith("wi.weight") else 2**-10 if name.endswith("wo.weight") else 1
    known = model.config.vocab_size
    weight = model.resize_token_embeddings(VOCABULARY, mean_resizing=False).weight.data
    weight[known:] = weight[known - 1]
    model.generation_config.update(bad_words_ids=[[PAD]], renormalize_logits=True)
    _save_with_t5s_tokenizer(model, folder)


def _save_with_t5s_tokenizer(model: Any, folder: Path) -> None:
    model.save_pretrained(folder)
    tf.AutoTokenizer.from_pretrained(T5).save_pretrained(folder)


MAKERS = {"opus": save_random_opus_mt, "tuned-t5": save_tuned_t5, "wide-t5": save_wide_t5}


def _kept(folder: Path, make: Callable[[Path], None]) -> Path:
    """Make a folder once. One that was left half made is not used."""
    if not folder.exists():
        make(unfinished := folder.with_name(f"{folder.name}.unfinished"))
        unfinished.rename(folder)
    return folder


@dataclass
class Subject:
    """A model, with what the rows need to know to run it."""

    args: argparse.Namespace

    def __post_init__(self) -> None:
        name, self.beams = self.args.model, self.args.num_beams
        self.path = self.args.weights or ON_THE_HUB.get(name) or str(_kept(self.args.output / name, MAKERS[name]))
        self.prefix = PREFIX if "t5" in name else ""
        self.tokenizer = tf.AutoTokenizer.from_pretrained(self.path)

    def load(self, dtype: str = "float32") -> Any:
        """A new copy, which is not enabled."""
        if self.args.model == "whisper":
            return tf.WhisperForConditionalGeneration.from_pretrained(self.path, dtype=dtype)
        return hlr.load_model(self.path, device="cpu", dtype=dtype)[0]

    def converted(self) -> Path:
        return _kept(self.args.output / f"{Path(self.path).name}-ctranslate2", partial(systems.convert, self.path))

    def ctranslate2(self, precision: str) -> System:
        own = tf.GenerationConfig.from_pretrained(self.path)
        return systems.load_ctranslate2(self.converted(), self.tokenizer, own, torch.device("cpu"), precision)

    def inputs(self) -> tuple[list[Any], list[str] | None]:
        """The inputs, without the prefix, and their references if they have any."""
        name, args = self.args.model, self.args
        if name == "opus":
            return random_sentences(20_000), None
        if name == "whisper":
            extractor = tf.AutoFeatureExtractor.from_pretrained(self.path)
            return list(extractor([*map(_samples, args.clips)], sampling_rate=16_000).input_features), None
        sources, references = (path and path.read_text("utf-8").splitlines() for path in (args.source, args.reference))
        texts = sources[FIRST_TEST_LINE:]
        if name == "bart":
            starts = range(0, len(sources), LINES_OF_AN_ARTICLE)
            return [" ".join(sources[start : start + LINES_OF_AN_ARTICLE]) for start in starts], None
        if name == "five-shot":
            examples = "".join(f"English: {sources[i]}\nGerman: {references[i]}\n\n" for i in range(SHOTS))
            texts = [f"{examples}English: {text}\nGerman:" for text in texts]
        return texts, references and references[FIRST_TEST_LINE:]


def _samples(path: str) -> np.ndarray:
    with wave.open(path) as clip:
        if clip.getparams()[:3] != (1, 2, 16_000):
            raise SystemExit(f"{path} is not in 16-bit mono at 16 kHz")
        return np.frombuffer(clip.readframes(clip.getnframes()), "<i2").astype(np.float32) / 2**15
