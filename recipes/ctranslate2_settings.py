"""Check which of our settings give CTranslate2's outputs and scores.

python -m recipes.ctranslate2_settings --source source.txt
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import ctranslate2
from tabulate import tabulate

import hf_lengthreward as hlr
from hf_lengthreward.text.readers.lines import read_lines

from .benchmark.systems import convert

MAX_TOKENS = 200
NONE = {"length_normalization": "none"}
# A patience under 1 makes the stop rule show. So does a length_penalty too small to change any ranking.
SETTINGS: list[tuple[dict[str, Any], dict[str, Any]]] = [
    ({}, {"length_normalization": "average", "length_penalty": 1.0}),
    ({"length_penalty": 2, "patience": 2}, {"length_normalization": "average", "length_penalty": 2.0, "patience": 2}),
    ({"length_penalty": 0}, NONE),
    ({"length_penalty": 0, "patience": 0.25}, NONE),
    ({"length_penalty": 1e-9, "patience": 0.25}, NONE),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", required=True)
    parser.add_argument("--lines", type=int, default=100)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--prefix", default="translate English to German: ")
    args = parser.parse_args()
    model, tokenizer = hlr.load_model(args.model, device="cpu")
    hlr.enable(model)
    texts = sorted((args.prefix + text for text in read_lines(args.source)[: args.lines]), key=len)
    sources = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(texts).input_ids]
    batch = tokenizer(texts, padding=True, return_tensors="pt", return_token_type_ids=False)
    with tempfile.TemporaryDirectory() as folder:
        convert(args.model, Path(folder))
        translator = ctranslate2.Translator(folder, compute_type="float32", intra_threads=1)
    rows, decodes = [], {}
    for theirs, ours in SETTINGS:
        if (key := str(ours)) not in decodes:
            output = {"return_dict_in_generate": True, "output_scores": True}
            decodes[key] = model.generate(**batch, num_beams=4, max_new_tokens=MAX_TOKENS, **ours, **output)
        options = {"beam_size": 4, "max_decoding_length": MAX_TOKENS, "min_decoding_length": 0, "max_batch_size": 16}
        results = translator.translate_batch(sources, return_scores=True, return_end_token=True, **options, **theirs)
        errors = []  # of the scores, where the outputs are the same
        for result, ids, score in zip(results, decodes[key].sequences, decodes[key].sequences_scores, strict=True):
            tokens = tokenizer.convert_tokens_to_ids(result.hypotheses[0])
            if tokens == ids[1 : 1 + len(tokens)].tolist():
                errors.append(abs(result.scores[0] / float(score) - 1))
        rows.append([theirs, ours, f"{len(errors)} of {len(texts)}", max(errors)])
    header = [f"CTranslate2 {ctranslate2.__version__}", "ours", "same output", "largest relative error of a score"]
    print(tabulate(rows, header, floatfmt=".1e"))


if __name__ == "__main__":
    main()
