"""Make the configs and cards in model_cards/: t5-small from English, tuned on NTREX and scored on held-out lines.

    python -m recipes.model_cards --data ntrex

The folder holds NTREX-128 (github.com/MicrosoftTranslator/NTREX) as news.en, news.de, news.fr and news.ro.
The same command goes on after an interruption.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hf_lengthreward import load_model
from hf_lengthreward.core.config.card import CardDetails, HeldOutResult
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.pairs import Pairs, read_parallel
from hf_lengthreward.tuning.api import tune
from hf_lengthreward.tuning.metrics.significance import paired_bootstrap
from hf_lengthreward.tuning.replay import texts_of
from hf_lengthreward.tuning.result import TuneResult
from hf_lengthreward.tuning.runner import Runner

from .held_out import HeldOutLines

LANGUAGES = {"de": "German", "fr": "French", "ro": "Romanian"}
FIRST_HELD_OUT = 1000  # lines before this index tune, and the others test


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder with NTREX")
    parser.add_argument("--output", type=Path, default=Path("model_cards"))
    parser.add_argument("--work", type=Path, default=Path("runs/model-cards"), help="where the decodes are kept")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--languages", nargs="+", choices=LANGUAGES, default=list(LANGUAGES))
    parser.add_argument("--num-beams", type=int, default=4)
    parser.add_argument("--pairs", type=int, default=500, help="the number of pairs to tune on")
    parser.add_argument("--test-pairs", type=int, default=500)
    return parser.parse_args(argv)


def held_out(lines: HeldOutLines, result: TuneResult, name: str) -> HeldOutResult:
    base = lines.replay(result.config)
    outputs = lines.translations(result.recommended, base), texts_of(base.outputs(None))
    gain = paired_bootstrap("bleu", *(base.references.statistics("bleu", texts) for texts in outputs))
    tuned, default = (base.references.scores(texts) | {"empty": texts.count("")} for texts in outputs)
    return HeldOutResult(name, len(base), base.candidates.search.num_beams, tuned, default, gain)


def make_card(model: Any, tokenizer: Any, language: str, args: argparse.Namespace) -> None:
    sources, references = read_parallel([args.data / "news.en", args.data / f"news.{language}"])
    pairs, name = Pairs(sources, [references]), f"{Path(args.model).name}-en-{language}"
    tuning_lines = range(len(pairs))[:FIRST_HELD_OUT][: args.pairs]
    test_lines = range(len(pairs))[FIRST_HELD_OUT:][: args.test_pairs]
    if not test_lines:
        raise InputError(f"the data has {len(pairs):,} lines, and the held-out ones start after {FIRST_HELD_OUT:,}")
    stem = f"{name}-{args.pairs}"
    result = tune(
        model,
        tokenizer,
        pairs.subset(tuning_lines),
        num_beams=args.num_beams,
        prefix=f"translate English to {LANGUAGES[language]}: ",
        source_lang="en",
        target_lang=language,
        candidate_file=args.work / f"{stem}-tuning-{args.num_beams}.jsonl",
        resume=True,
    )
    lines = HeldOutLines(Runner(model, tokenizer), pairs.subset(test_lines), args.work / f"{stem}-test")
    scores = held_out(lines, result, _named(test_lines))
    credit = "Federmann, Kocmi and Xin 2022; CC BY-SA 4.0"
    details = CardDetails("apache-2.0", tuning_data=f"{_named(tuning_lines)} ({credit})", held_out=[scores])
    result.recommended.save_pretrained(args.output / name, card=details, repo_id=f"model_cards/{name}")
    print(f"{name}\n{result.table()}\n{scores}\n", flush=True)


def _named(lines: range) -> str:
    return f"NTREX-128 lines {lines.start + 1}-{lines.stop}"


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    args.work.mkdir(parents=True, exist_ok=True)
    model, tokenizer = load_model(args.model)
    for language in args.languages:
        make_card(model, tokenizer, language, args)


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
