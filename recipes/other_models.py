"""Check that an enabled summariser and an enabled Whisper give Transformers' output, and take a reward.

python -m recipes.other_models --article article.txt --audio speech.wav
"""

import argparse
import wave
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as tf

import hf_lengthreward as hlr


def compare(model: Any, processor: Any, reward: float, **inputs: Any) -> bool:
    expected = model.generate(**inputs)
    same = torch.equal(hlr.enable(model).generate(**inputs), expected)
    print(f"{model.name_or_path}: {'identical to' if same else 'DIFFERENT from'} Transformers")
    for label, ids in (("plain", expected), (f"γ = {reward}", model.generate(**inputs, word_reward=reward))):
        print(f"  {label}, {ids.shape[1]} tokens: {processor.decode(ids[0], skip_special_tokens=True)}", flush=True)
    return same


def read_wav(path: str) -> np.ndarray:
    with wave.open(path) as file:
        if (file.getnchannels(), file.getsampwidth(), file.getframerate()) != (1, 2, 16_000):
            raise SystemExit(f"{path} must be 16-bit mono at 16 kHz")
        return np.frombuffer(file.readframes(file.getnframes()), dtype="<i2") / 2**15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--article", type=Path, help="an English text for facebook/bart-large-cnn")
    parser.add_argument("--audio", help="a WAV file of English speech for openai/whisper-tiny")
    parser.add_argument("--word-reward", type=float, default=0.5)
    args = parser.parse_args()
    results = []
    if args.audio:
        name = "openai/whisper-tiny"
        processor, model = tf.AutoProcessor.from_pretrained(name), tf.AutoModelForSpeechSeq2Seq.from_pretrained(name)
        inputs = processor(read_wav(args.audio), sampling_rate=16_000, return_tensors="pt", return_attention_mask=True)
        results.append(compare(model, processor, args.word_reward, **inputs, num_beams=4, language="en"))
    if args.article:
        name = "facebook/bart-large-cnn"
        tokenizer, model = tf.AutoTokenizer.from_pretrained(name), tf.AutoModelForSeq2SeqLM.from_pretrained(name)
        inputs = tokenizer(" ".join(args.article.read_text(encoding="utf-8-sig").split()), return_tensors="pt")
        results.append(compare(model, tokenizer, args.word_reward, **inputs))
    if not results:
        parser.error("give --article, --audio or both")
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
