"""Make the configs and cards in model_cards/: t5-small from English, tuned on NTREX and scored on held-out lines.

    python recipes/model_cards.py --data ntrex

The folder holds NTREX-128 (github.com/MicrosoftTranslator/NTREX) as news.en, news.de, news.fr and news.ro.
The same command goes on after an interruption.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hf_lengthreward.corpus import CandidateFile, Pairs
from hf_lengthreward.corpus.pairs import read_parallel
from hf_lengthreward.translation import Translator, load_model

from hf_lengthreward.config import CardDetails, HeldOutResult, LengthConfig
from hf_lengthreward.errors import InputError
from hf_lengthreward.metrics import References, paired_bootstrap
from hf_lengthreward.tuning import tune

LANGUAGES = {"de": "German", "fr": "French", "ro": "Romanian"}
FIRST_HELD_OUT = 1000  # lines before this index tune, and the others test
CHUNK = 32  # the most lines that an interruption can cost


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder with NTREX")
    parser.add_argument("--output", type=Path, default=Path("model_cards"))
    parser.add_argument("--work", type=Path, default=Path("runs/model-cards"), help="where the decodes are kept")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--languages", nargs="+", choices=LANGUAGES, default=list(LANGUAGES))
    parser.add_argument("--num-beams", type=int, default=4)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use one line in N, to save time")
    parser.add_argument("--test-every", type=int, metavar="N", help="another N for the held-out lines")
    return parser.parse_args(argv)


def held_out(translator: Translator, pairs: Pairs, path: Path, name: str) -> HeldOutResult:
    """One decode gives both the tuned output and that of plain generate()."""
    config, settings = translator.config, translator.config.search()
    search = LengthConfig(prefix=config.prefix, **vars(settings))
    file = CandidateFile.create(path, pairs, search, settings, {"model": config.tunings[0].model}, resume=True)
    while chunk := file.missing[:CHUNK]:
        file.append(dict(zip(chunk, translator.candidates([pairs.sources[i] for i in chunk]), strict=True)))
    assert config.scorer is not None
    found, references = file.candidates(), References(pairs.references, config.target_lang)
    chosen: list[list[Any]] = [found.best(config.scorer), [sentence.plain for sentence in found]]
    outputs = [[candidate.text for candidate in candidates] for candidates in chosen]
    gain = paired_bootstrap("bleu", *(references.statistics("bleu", texts) for texts in outputs))
    tuned, default = (references.scores(texts) | {"empty": texts.count("")} for texts in outputs)
    return HeldOutResult(name, len(pairs), settings.num_beams, tuned, default, gain)


def make_card(model: Any, tokenizer: Any, language: str, args: argparse.Namespace) -> None:
    sources, references = read_parallel([args.data / "news.en", args.data / f"news.{language}"])
    pairs, name = Pairs(sources, [references]), f"{Path(args.model).name}-en-{language}"
    tuning_lines = range(len(pairs))[: FIRST_HELD_OUT : args.every]
    test_lines = range(len(pairs))[FIRST_HELD_OUT :: args.test_every or args.every]
    if not test_lines:
        raise InputError(f"the data has {len(pairs):,} lines, and the held-out ones start after {FIRST_HELD_OUT:,}")
    stem = f"{name}-beam-{args.num_beams}-every"
    result = tune(
        model,
        tokenizer,
        pairs.subset(tuning_lines),
        num_beams=args.num_beams,
        prefix=f"translate English to {LANGUAGES[language]}: ",
        source_lang="en",
        target_lang=language,
        candidate_file=args.work / f"{stem}-{tuning_lines.step}-tuning.jsonl",
        resume=True,
    )
    translator = Translator(model, tokenizer, result.config)
    scores = held_out(
        translator, pairs.subset(test_lines), args.work / f"{stem}-{test_lines.step}-test.jsonl", _named(test_lines)
    )
    credit = "Federmann, Kocmi and Xin 2022; CC BY-SA 4.0"
    details = CardDetails("apache-2.0", tuning_data=f"{_named(tuning_lines)} ({credit})", held_out=[scores])
    result.config.save_pretrained(args.output / name, card=details, repo_id=f"model_cards/{name}")
    print(f"{name}\n{result.table()}\n{scores}\n")


def _named(lines: range) -> str:
    return f"NTREX-128 lines {lines.start + 1}-{lines.stop}" + (f", one in {lines.step}" if lines.step > 1 else "")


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
