"""Make the configs and cards in model_cards/: t5-small from English, tuned on NTREX and scored on held-out lines.

    python -m recipes.model_cards --data ntrex

The folder holds NTREX-128 (github.com/MicrosoftTranslator/NTREX) as news.en, news.de, news.fr and news.ro.
After an interruption, the same command reuses the decodes of the tuning lines.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hf_lengthreward as hlr
from hf_lengthreward.core.config.card import HeldOutResult

from .common import gain, read_pairs, scores, sides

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


def make_card(model: Any, tokenizer: Any, language: str, args: argparse.Namespace) -> None:
    files, name = (args.data / "news.en", args.data / f"news.{language}"), f"{Path(args.model).name}-en-{language}"
    tuning = read_pairs(*files, slice(min(args.pairs, FIRST_HELD_OUT)))
    test = read_pairs(*files, slice(FIRST_HELD_OUT, FIRST_HELD_OUT + args.test_pairs))
    if not test:
        raise hlr.InputError(f"the held-out lines start after line {FIRST_HELD_OUT:,}, and {files[0]} has none")
    prefix = f"translate English to {LANGUAGES[language]}: "
    options = {"num_beams": args.num_beams, "prefix": prefix, "source_lang": "en", "target_lang": language}
    candidate_file = args.work / f"{name}-{args.pairs}-tuning-{args.num_beams}.jsonl"
    result = hlr.tune(model, tokenizer, *sides(tuning), candidate_file=candidate_file, resume=True, **options)
    sources, references = sides(test)
    tuned = hlr.Translator(model, tokenizer, result.recommended)(sources)
    plain = hlr.Translator(model, tokenizer, faithful=False, **options)(sources)
    held_out = HeldOutResult(
        f"NTREX-128 lines {FIRST_HELD_OUT + 1}-{FIRST_HELD_OUT + len(test)}",
        len(test),
        args.num_beams,
        scores(references, tuned),
        scores(references, plain),
        gain(references, tuned, plain),
    )
    data = f"NTREX-128 lines 1-{len(tuning)} (Federmann, Kocmi and Xin 2022; CC BY-SA 4.0)"
    details = hlr.CardDetails("apache-2.0", tuning_data=data, held_out=[held_out])
    result.recommended.save_pretrained(args.output / name, card=details, repo_id=f"model_cards/{name}")
    print(f"{name}\n{result.table()}\n{held_out}\n", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    args.work.mkdir(parents=True, exist_ok=True)
    model, tokenizer = hlr.load_model(args.model)
    for language in args.languages:
        make_card(model, tokenizer, language, args)


if __name__ == "__main__":
    try:
        main()
    except (hlr.InputError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
