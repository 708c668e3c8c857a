"""`evaluate --baseline`: a second system on the same lines, and the difference that the first makes."""

import argparse
import os
from dataclasses import asdict
from typing import Any

from ..config import LengthConfig
from ..config.data import SHARED
from ..errors import InputError
from ..files import Pairs
from ..files.lines import is_stream
from ..ranks import Ranks
from . import console, options

PLAIN = True  # the value of the bare flag
CHANGES_SHOWN = 5


def add_argument(group: Any) -> None:
    text = "compare with this file of translations or this config; with no value, with plain generate()"
    group.add_argument("--baseline", nargs="?", const=PLAIN, metavar="FILE|CONFIG", help=text)


def file_of(args: argparse.Namespace) -> str | None:
    """The baseline, if it is a file of translations. A config is a folder, a `.json` file or a Hub name."""
    name = args.baseline
    if args.model is None and (name is PLAIN or (name and os.path.isdir(name))):
        raise InputError("--baseline needs a file of translations here: plain generate() and a config need --model")
    if not isinstance(name, str):
        return None
    is_file = is_stream(name) or (os.path.isfile(name) and not name.lower().endswith(".json"))
    return name if is_file or args.model is None else None


def config_of(args: argparse.Namespace) -> LengthConfig | None:
    return LengthConfig.from_pretrained(args.baseline) if isinstance(args.baseline, str) and not file_of(args) else None


def decode(
    args: argparse.Namespace, config: LengthConfig | None, system: Any, tokenizer: Any, sources: list[str], ranks: Ranks
) -> list[str]:
    """With `config`, or else as plain generate() at the beam of `system`. Flags that tune a search do not reach it."""
    from ..translate import Translator

    task = {name: getattr(system.config, name) for name in SHARED}
    if config is None:
        base, given = LengthConfig(num_beams=system.config.num_beams), task
    else:
        base, given = config, {name: value for name, value in task.items() if not getattr(config, name)}
    given |= options.given(args, "max_new_tokens", "batch_size")
    translator = Translator(system.model, tokenizer, base, accelerator=ranks.accelerator, **given)
    with console.progress_bar(len(sources)) as bar:
        bar.set_description_str("baseline")
        if config is not None:
            return translator(sources, on_progress=bar.update)
        found = translator.candidates(sources, on_progress=bar.update)
    return [(line.plain and line.plain.text) or "" for line in found]


def compare(
    name: str | bool, outputs: list[str], baseline: list[str], pairs: Pairs, target_lang: str | None
) -> dict[str, Any]:
    """Ready for JSON. Pairs with a blank side are left out."""
    from ..metrics import References, largest_changes, paired_bootstrap

    kept = pairs.filled()
    references = References(pairs.subset(kept).references, target_lang)
    after, before = ([texts[i] for i in kept] for texts in (outputs, baseline))
    gains = {
        metric: paired_bootstrap(metric, references.statistics(metric, after), references.statistics(metric, before))
        for metric in ("bleu", "chrf")
    }
    changes = largest_changes(references, before, after)
    return {
        "name": "plain generate()" if name is PLAIN else name,
        **references.scores(before),
        "empty": sum(not text.strip() for text in before),
        "gain": {metric: gain.to_dict() for metric, gain in gains.items()},
        "changed_lines": len(changes),
        "changed_most": [
            {"line": kept[change.index] + 1, "reference": references.by_sentence[change.index][0]}
            | {key: value for key, value in asdict(change).items() if key != "index"}
            for change in changes[:CHANGES_SHOWN]
        ],
    }


def lines(compared: dict[str, Any]) -> list[str]:
    from ..metrics import Gain

    scores = "BLEU {bleu:.2f}, chrF {chrf:.2f}, length ratio {length_ratio:.3f}, {empty} empty".format(**compared)
    shown = ["", f"baseline, {compared['name']}: {scores}"]
    shown += [f"difference: {gain}: {gain.verdict}" for gain in map(Gain.from_dict, compared["gain"].values())]
    shown.append(f"changed lines: {compared['changed_lines']:,}")
    for change in compared["changed_most"]:
        shown += ["", f"line {change['line']}: {change['chrf_change']:+.1f} chrF"]
        shown += [f"  {key:<11}{change[key]}" for key in ("reference", "before", "after")]
    return shown
