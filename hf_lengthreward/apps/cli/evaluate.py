"""Score a model's translations, or a file of them, with BLEU, chrF and the length ratio."""

import argparse
import json
import os
from typing import Any

from hf_lengthreward.core.config.data import SHARED
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.documents.job import BUDGET_OPTIONS
from hf_lengthreward.documents.output import check_lines_output, write_lines
from hf_lengthreward.documents.review import FlagSummary, report
from hf_lengthreward.documents.worker import Feed, Worker
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.lines import display_name, is_stream
from hf_lengthreward.text.readers.pairs import Pairs, read_parallel, read_translations
from hf_lengthreward.text.terms import Glossary, terms_present

from . import console, options, resources

_PLAIN = True  # the value of --baseline with no argument
_CHANGES_SHOWN = 5
_SPLITS = ("test", "validation", "dev")
_LABELS = {"bleu": "BLEU", "chrf": "chrF", "chrf_signature": "chrF signature", "signature": "BLEU signature"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_arguments(parser, required=False)
    options.add_pair_arguments(parser)
    group = parser.add_argument_group("scoring")
    add = group.add_argument
    add("--hypothesis", metavar="FILE", help="score these translations, with no model; - is standard input")
    text = "compare with this file of translations or this config; with no value, with plain generate()"
    add("--baseline", nargs="?", const=_PLAIN, metavar="FILE|CONFIG", help=text)
    add("--metric", action="extend", nargs="+", default=[], metavar="NAME", help="add metrics of the evaluate library")
    add("--output", metavar="FILE", help="keep the model's translations here")
    add("--json", action="store_true", help="print the scores as JSON")
    options.add_chunk_argument(group)
    options.add_decoding_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if (args.model is None) == (args.hypothesis is None):
        raise InputError("give either --model, to translate and score, or --hypothesis, to score a file")
    with console.join_ranks(args.device) as ranks:
        if args.hypothesis is None:
            _evaluate_model(args, ranks)
        elif ranks.is_first:
            _evaluate_file(args)
    return 0


def _evaluate_model(args: argparse.Namespace, ranks: Ranks) -> None:
    config, other = ranks.from_first(lambda: (resources.load_config(args), _baseline_config(args)))
    worker = resources.worker(args, config, ranks)
    done = worker.lead(lambda: _translate(args, worker))  # None on the other ranks, which only decode
    translator, sources = worker.translator, ranks.from_first(lambda: done[0].sources if done else [])
    decodes_baseline = args.baseline is _PLAIN or other is not None
    if done is None:
        if decodes_baseline:
            _decode_baseline(args, other, translator, sources, ranks)
        return
    pairs, metrics, before, outputs, summary = done
    try:
        if decodes_baseline:
            before = _decode_baseline(args, other, translator, sources, ranks)
        more = {"flags": summary.to_dict()["flags"]} if args.json else {}
        _print_scores(args, pairs, outputs, before, metrics, translator.config.target_lang, translator.glossary, more)
    finally:  # neither result is lost if the other fails
        if args.output is not None:
            write_lines(args.output, outputs)


def _translate(args: argparse.Namespace, worker: Worker) -> tuple[Pairs, list[Any], list[str], list[str], FlagSummary]:
    """Read the pairs, the metrics and a baseline's file first, so that a mistake in them costs no decoding."""
    if args.output is not None:
        if is_stream(args.output):
            raise InputError("--output must be a file here: the scores go to standard output")
        check_lines_output(args.output, options.input_paths(args))
    pairs = options.read_pairs(args, splits=_SPLITS)
    metrics, before = _load_metrics(args.metric), _read_outputs(args, _baseline_file(args), pairs)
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
    options.check_one_reader(args)
    if args.reference and args.source is None and args.dataset is None and not args.sample:
        options.refuse(args, "needs --dataset", *options.TABLE_OPTIONS)
        options.refuse(args, "needs the sources, to find its terms in", "glossary")
        references = read_parallel(args.reference, encoding=args.encoding, limit=args.max_pairs)
        pairs = Pairs(["".join(texts) for texts in zip(*references, strict=True)], references)  # sources are not scored
    else:
        pairs = options.read_pairs(args, splits=_SPLITS)
    outputs, before = (_read_outputs(args, path, pairs) for path in (args.hypothesis, _baseline_file(args)))
    metrics, glossary = _load_metrics(args.metric), resources.read_resources(args, None).get("glossary")
    _print_scores(args, pairs, outputs, before, metrics, args.target_lang, glossary, {})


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
    from hf_lengthreward.tuning.metrics.corpus import load_metric

    return [load_metric(name) for name in names]


def _baseline_file(args: argparse.Namespace) -> str | None:
    """The baseline, if it is a file of translations. A config is a folder, a `.json` file or a Hub name."""
    name = args.baseline
    if args.model is None and (name is _PLAIN or (name and os.path.isdir(name))):
        raise InputError("--baseline needs a file of translations here: plain generate() and a config need --model")
    if not isinstance(name, str):
        return None
    is_file = is_stream(name) or (os.path.isfile(name) and not name.lower().endswith(".json"))
    return name if is_file or args.model is None else None


def _baseline_config(args: argparse.Namespace) -> LengthConfig | None:
    is_config = isinstance(args.baseline, str) and not _baseline_file(args)
    return LengthConfig.from_pretrained(args.baseline) if is_config else None


def _decode_baseline(
    args: argparse.Namespace, config: LengthConfig | None, system: Any, sources: list[str], ranks: Ranks
) -> list[str]:
    """With `config`, or else as plain generate() at the beam of `system`. The search's flags do not apply to it."""
    from hf_lengthreward.text.translator import Translator

    task = {name: getattr(system.config, name) for name in SHARED}
    if config is None:
        base, given = LengthConfig(num_beams=system.config.num_beams), task
    else:
        base, given = config, {name: value for name, value in task.items() if not getattr(config, name)}
    given |= options.given(args, "max_new_tokens", "batch_size")
    translator = Translator(system.model, args.tokenizer, base, accelerator=ranks.accelerator, **given)
    with console.progress_bar(len(sources), title="baseline") as bar:
        if config is not None:
            return translator(sources, on_progress=bar.update)
        found = translator.candidates(sources, faithful=False, on_progress=bar.update)
    return [(line.plain and line.plain.text) or "" for line in found]


def _print_scores(
    args: argparse.Namespace,
    pairs: Pairs,
    outputs: list[str],
    before: list[str],
    metrics: list[Any],
    target_lang: str | None,
    glossary: Glossary | None,
    more: dict[str, Any],
) -> None:
    """`before` has the baseline's outputs, if there is one. `more` is added to the JSON."""
    from hf_lengthreward.tuning.metrics.corpus import score_corpus

    kept = pairs.filled()
    if blank := len(pairs) - len(kept):
        console.logger.warning("%d of %d pairs have a blank side and are not scored", blank, len(pairs))
    references = pairs.subset(kept).references
    scores = score_corpus([outputs[i] for i in kept], references, target_lang=target_lang, extra_metrics=metrics)
    if glossary:
        present, total = terms_present([glossary] * len(pairs), pairs.sources, outputs)
        scores |= {"terms": total, "terms_present": present / total if total else None}
    compared = _compare(args.baseline, outputs, before, pairs, target_lang) if before else None
    if args.json:
        scores |= {"baseline": compared} if compared else {}
        print(json.dumps(scores | more, indent=2, default=lambda gain: gain.to_dict()), flush=True)
        return
    for name, value in sorted(scores.items(), key=lambda item: isinstance(item[1], str)):
        digits = 2 if name in ("bleu", "chrf") else 3
        shown = f"{value:.{digits}f}" if isinstance(value, float) else value
        print(f"{_LABELS.get(name, name.replace('_', ' ')):<15} {shown}", flush=True)
    if compared:
        print(*_comparison_lines(compared), sep="\n", flush=True)


def _compare(
    name: str | bool, outputs: list[str], baseline: list[str], pairs: Pairs, target_lang: str | None
) -> dict[str, Any]:
    """The baseline's scores, the gains over it, and the lines that differ most. Blank pairs are left out."""
    from hf_lengthreward.tuning.metrics.significance import largest_changes, paired_bootstrap
    from hf_lengthreward.tuning.metrics.statistics import References

    kept = pairs.filled()
    references = References(pairs.subset(kept).references, target_lang)
    after, before = ([texts[i] for i in kept] for texts in (outputs, baseline))
    gains = {
        metric: paired_bootstrap(metric, references.statistics(metric, after), references.statistics(metric, before))
        for metric in ("bleu", "chrf")
    }
    changes = largest_changes(references, before, after)
    return {
        "name": "plain generate()" if name is _PLAIN else name,
        **references.scores(before),
        "gain": gains,
        "changed_lines": len(changes),
        "changed_most": [
            {"line": kept[change.index] + 1, "reference": references.by_sentence[change.index][0]}
            | {key: value for key, value in vars(change).items() if key != "index"}
            for change in changes[:_CHANGES_SHOWN]
        ],
    }


def _comparison_lines(compared: dict[str, Any]) -> list[str]:
    scores = "BLEU {bleu:.2f}, chrF {chrf:.2f}, length ratio {length_ratio:.3f}, {empty} empty".format(**compared)
    shown = ["", f"baseline, {compared['name']}: {scores}"]
    shown += [f"difference: {gain}: {gain.verdict}" for gain in compared["gain"].values()]
    shown.append(f"changed lines: {compared['changed_lines']:,}")
    for change in compared["changed_most"]:
        shown += ["", f"line {change['line']}: {change['chrf_change']:+.1f} chrF"]
        shown += [f"  {key:<11}{change[key]}" for key in ("reference", "before", "after")]
    return shown
