"""Score a model's translations, or a file of them, with BLEU, chrF and the length ratio."""

import argparse
import json
from typing import Any

from ..errors import InputError
from ..files import Pairs
from ..files.feed import Feed
from ..files.lines import display_name, is_stream
from ..files.output import check_lines_output, write_lines
from ..files.pairs import read_parallel
from ..files.translations import read_translations
from ..jobs import FlagSummary, Worker
from ..jobs.job import BUDGET_OPTIONS
from ..jobs.summary import report
from ..ranks import Ranks
from ..terms import Glossary, terms_present
from . import baseline, console, inputs, options, resources
from .launch import join_ranks

_SPLITS = ("test", "validation", "dev")
_LABELS = {"bleu": "BLEU", "chrf": "chrF", "chrf_signature": "chrF signature", "signature": "BLEU signature"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_arguments(parser, required=False)
    options.add_pair_arguments(parser)
    group = parser.add_argument_group("scoring")
    add = group.add_argument
    add("--hypothesis", metavar="FILE", help="score these translations, with no model; - is standard input")
    baseline.add_argument(group)
    add("--metric", action="extend", nargs="+", default=[], metavar="NAME", help="add metrics of the evaluate library")
    add("--output", metavar="FILE", help="keep the model's translations here")
    add("--json", action="store_true", help="print the scores as JSON")
    options.add_chunk_argument(group)
    options.add_decoding_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if (args.model is None) == (args.hypothesis is None):
        raise InputError("give either --model, to translate and score, or --hypothesis, to score a file")
    with join_ranks(args.device) as ranks:
        if args.hypothesis is None:
            _evaluate_model(args, ranks)
        elif ranks.is_first:
            _evaluate_file(args)
    return 0


def _evaluate_model(args: argparse.Namespace, ranks: Ranks) -> None:
    config, other = ranks.from_first(lambda: (resources.load_config(args), baseline.config_of(args)))
    worker = resources.worker(args, config, ranks)
    done = worker.lead(lambda: _translate(args, worker))
    translator, sources = worker.translator, ranks.from_first(lambda: done[0].sources if done else [])
    decodes_baseline = args.baseline is baseline.PLAIN or other is not None
    if done is None:
        if decodes_baseline:
            baseline.decode(args, other, translator, args.tokenizer, sources, ranks)
        return
    pairs, metrics, before, outputs, summary = done
    try:
        if decodes_baseline:
            before = baseline.decode(args, other, translator, args.tokenizer, sources, ranks)
        scores = _score(outputs, pairs, translator.config.target_lang, metrics)
        scores |= _term_scores(translator.glossary, pairs, outputs)
        if before:
            scores["baseline"] = baseline.compare(args.baseline, outputs, before, pairs, translator.config.target_lang)
        _print(scores | ({"flags": summary.to_dict()["flags"]} if args.json else {}), args.json)
    finally:  # neither result is lost if the other fails
        if args.output is not None:
            write_lines(args.output, outputs)


def _translate(args: argparse.Namespace, worker: Worker) -> tuple[Pairs, list[Any], list[str], list[str], FlagSummary]:
    """The pairs, the metrics and a baseline's outputs, which are all read before the model; its outputs and flags."""
    if args.output is not None:
        if is_stream(args.output):
            raise InputError("--output must be a file here: the scores go to standard output")
        check_lines_output(args.output, inputs.input_paths(args))
    pairs = inputs.read_pairs(args, splits=_SPLITS)
    metrics, before = _load_metrics(args.metric), _read_outputs(args, baseline.file_of(args), pairs)
    outputs, summary = [], FlagSummary()
    for chunk in worker.translated(Feed(pairs.sources, len(pairs)), options.given(args, *BUDGET_OPTIONS)):
        for number, _, translation in chunk:
            outputs.append(translation.text)
            summary.add(number, translation)
    report(summary.lines(), len(outputs), "line")
    return pairs, metrics, before, outputs, summary


def _evaluate_file(args: argparse.Namespace) -> None:
    unused = {*options.DECODING_OPTIONS, *BUDGET_OPTIONS} - {"source_lang", "target_lang", "glossary"}
    options.refuse(args, "needs --model", *sorted(unused), "config", "output", "revision", "dtype", "chunk_lines")
    inputs.check_one_reader(args)
    if args.reference and args.source is None and args.dataset is None and not args.sample:
        options.refuse(args, "needs --dataset", *options.TABLE_OPTIONS)
        options.refuse(args, "needs the sources, to find its terms in", "glossary")
        references = read_parallel(args.reference, encoding=args.encoding, limit=args.max_pairs)
        pairs = Pairs(["".join(texts) for texts in zip(*references, strict=True)], references)  # sources are not scored
    else:
        pairs = inputs.read_pairs(args, splits=_SPLITS)
    outputs, before = (_read_outputs(args, path, pairs) for path in (args.hypothesis, baseline.file_of(args)))
    scores = _score(outputs, pairs, args.target_lang, _load_metrics(args.metric))
    scores |= _term_scores(resources.read_resources(args, None).get("glossary"), pairs, outputs)
    if before:
        scores["baseline"] = baseline.compare(args.baseline, outputs, before, pairs, args.target_lang)
    _print(scores, args.json)


def _read_outputs(args: argparse.Namespace, path: str | None, pairs: Pairs) -> list[str]:
    """One for each pair. With no path there are none."""
    if path is None:
        return []
    outputs = read_translations(path, encoding=args.encoding, limit=args.max_pairs)
    needed = max(pairs.filled(), default=0) + 1
    if len(outputs) < needed or any(map(str.strip, outputs[len(pairs) :])):
        raise InputError(f"{display_name(path)} has {len(outputs):,} lines, but there are {len(pairs):,} references")
    return outputs


def _load_metrics(names: list[str]) -> list[Any]:
    from ..metrics import load_metric

    return [load_metric(name) for name in names]


def _score(outputs: list[str], pairs: Pairs, target_lang: str | None, metrics: list[Any]) -> dict[str, Any]:
    from ..metrics import score_corpus

    kept = pairs.filled()
    if len(kept) < len(pairs):
        console.logger.warning(
            "%d of %d pairs have a blank side and are not scored", len(pairs) - len(kept), len(pairs)
        )
    references = pairs.subset(kept).references
    return score_corpus([outputs[i] for i in kept], references, target_lang=target_lang, extra_metrics=metrics)


def _term_scores(glossary: Glossary | None, pairs: Pairs, outputs: list[str]) -> dict[str, Any]:
    if not glossary:
        return {}
    present, total = terms_present([glossary] * len(pairs), pairs.sources, outputs)
    return {"terms": total, "terms_present": present / total if total else None}


def _print(scores: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(scores, indent=2), flush=True)
        return
    compared = scores.pop("baseline", None)
    for name, value in sorted(scores.items(), key=lambda item: isinstance(item[1], str)):
        digits = 2 if name in ("bleu", "chrf") else 3
        shown = f"{value:.{digits}f}" if isinstance(value, float) else value
        print(f"{_LABELS.get(name, name.replace('_', ' ')):<15} {shown}", flush=True)
    if compared:
        print(*baseline.lines(compared), sep="\n", flush=True)
