"""How often the search is certified, how often plain beam search missed the optimum, and how far it is proved.

    python -m recipes.certify --source pairs.en --per-length 20 --output certify.jsonl

Finished parts are kept in the output file, so the same command goes on where it stopped.
"""

import argparse
import json
import random
from dataclasses import replace
from pathlib import Path
from typing import Any

from hf_lengthreward import load_model
from hf_lengthreward.core import engine
from hf_lengthreward.core.options import Search
from hf_lengthreward.core.scorers import WordRewardScorer
from hf_lengthreward.core.search.certified import TOLERANCE
from hf_lengthreward.text.readers.lines import read_lines

from .paper.study import markdown_table

WORDS = ((1, 4), (5, 8), (9, 14))
MORE_TOKENS = (0, 3, 6, 10)  # beyond the output's own length


def study(model: Any, inputs: Any, reward: float, args: argparse.Namespace) -> dict[str, int]:
    scorer = WordRewardScorer(reward)
    search = Search(scorer=scorer, num_beams=args.num_beams, max_new_tokens=args.max_new_tokens)
    requests = engine.requests_for(model, list(map(tuple, inputs["input_ids"])), search)
    plain = engine.decode(model, requests, search).n_best(scorer, 1)
    proven = engine.decode(model, requests, replace(search, certify=True, max_beams=args.max_beams))
    counts = dict.fromkeys(("certified", "beam_missed", "empty", *(f"proved_{more}" for more in MORE_TOKENS)), 0)
    for [(_, beam_score)], [(best, score)], sentence in zip(plain, proven.n_best(scorer, 1), proven, strict=True):
        assert sentence.certificate is not None
        counts["certified"] += sentence.certificate.certified
        counts["beam_missed"] += score > beam_score + TOLERANCE  # a better output proves the miss, certified or not
        counts["empty"] += sentence.certificate.certified and len(best.tokens) == 1
        for more in MORE_TOKENS:
            reached = sentence.certificate.proved_up_to >= len(best.tokens) + more
            counts[f"proved_{more}"] += sentence.certificate.certified or reached
    return {"sentences": len(proven), **counts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", nargs="+", required=True, help="English sentences, one a line")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--prefix", default="translate English to German: ")
    parser.add_argument("--rewards", type=float, nargs="+", default=[0, 0.4])
    parser.add_argument("--per-length", type=int, default=20, help="sentences in each class of lengths")
    parser.add_argument("--num-beams", type=int, default=4)
    parser.add_argument("--max-beams", type=int, default=64)
    parser.add_argument("--max-new-tokens", type=int, help="one cap for all, in the place of each sentence's own")
    parser.add_argument("--max-words", type=int, default=WORDS[-1][1], help="leave out the classes past this length")
    args = parser.parse_args()
    lines = sorted({line for path in args.source for line in read_lines(path)})
    random.Random(0).shuffle(lines)
    model, tokenizer = load_model(args.model)
    done = [json.loads(line) for line in read_lines(args.output)] if args.output.exists() else []

    header = ["source words", "γ", "sentences", "certified", "beam search missed the optimum", "the optimum is empty"]
    print(markdown_table([*header, *(f"proved up to its length + {more}" for more in MORE_TOKENS)], []))
    for fewest, most in WORDS:
        texts = [args.prefix + line for line in lines if fewest <= len(line.split()) <= most][: args.per_length]
        for reward in args.rewards if texts and most <= args.max_words else ():
            key = [args.model, args.num_beams, args.max_beams, args.max_new_tokens, reward, [*MORE_TOKENS], texts]
            counts = next((row["counts"] for row in done if row["key"] == key), None)
            if counts is None:
                counts = study(model, tokenizer(texts), reward, args)
                with args.output.open("a", encoding="utf-8") as file:
                    print(json.dumps({"key": key, "counts": counts}), file=file)
            print(f"| {fewest}-{most} | {reward:g} | {' | '.join(map(str, counts.values()))} |", flush=True)


if __name__ == "__main__":
    main()
