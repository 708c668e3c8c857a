"""Time each interface against Transformers and CTranslate2 on a CPU. For a GPU, see `hf-lengthreward benchmark`.

    python -m recipes.benchmark --source news.en --reference news.de --sentences 1 --rounds 20
    python -m recipes.benchmark greedy trainer --model opus --sentences 200 --rounds 5

The systems of a row take turns, on the same new sentences in each round. They warm up on other sentences.
"""

import argparse
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import torch
import transformers as tf

import hf_lengthreward as hlr
from hf_lengthreward.apps.benchmark.meters import memory_of, speed_up, take_turns
from hf_lengthreward.apps.benchmark.systems import CTRANSLATE2, OURS, generate
from hf_lengthreward.apps.benchmark.workload import repeated
from hf_lengthreward.tuning.metrics.corpus import score_corpus
from hf_lengthreward.tuning.metrics.significance import paired_bootstrap
from hf_lengthreward.tuning.metrics.statistics import References

from .models import MAKERS, ON_THE_HUB, Subject
from .rows import ROWS, SAME_PEERS, Row, rows_of

COLUMNS = "row", "system", "seconds", "sentences/s", "ours is faster by", "same as ours", "BLEU", "ours gains"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"of {', '.join([*ROWS, *WITHOUT_PEERS])} (default: all)")
    add("--model", choices=[*ON_THE_HUB, *MAKERS], default="t5-small")
    add("--weights", help="another checkpoint of that kind: a Hub name or a folder")
    add("--source", type=Path, help="NTREX's English file; opus and whisper need none")
    add("--reference", type=Path, help="its German translation, for BLEU and for five-shot's examples")
    add("--clips", nargs="+", help="for whisper: English speech of at most 30 s, in 16-bit mono at 16 kHz")
    add("--sentences", type=int, default=16, help="in each turn (default: 16)")
    add("--rounds", type=int, default=4, help="turns of each system; an interval needs 3 (default: 4)")
    add("--num-beams", type=int, default=4)
    add("--batch-size", type=int, default=32)
    add("--transformers-batch-size", type=int, help="it keeps finished sentences in a batch, so less may suit it")
    add("--without", nargs="+", default=[], metavar="NAME", help="leave out the systems whose names start so")
    add("--threads", type=int, default=1)
    add("--output", type=Path, default=Path("benchmark"), help="a folder that keeps the models that are made")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(row_names(args.model)):
        parser.error(f"{args.model} has no row {', '.join(unknown)}")
    needs = {"opus": [], "whisper": ["clips"], "five-shot": ["source", "reference"]}.get(args.model, ["source"])
    if missing := [f"--{name}" for name in needs if not getattr(args, name)]:
        parser.error(f"{args.model} needs {' and '.join(missing)}")
    return args


def row_names(model: str) -> list[str]:
    rows = rows_of(model)
    return [*rows, *(WITHOUT_PEERS if rows == ROWS else ())]


def main() -> None:
    args = parse_arguments()
    os.environ["OMP_NUM_THREADS"] = str(args.threads)  # for the command and the server
    torch.set_num_threads(args.threads)
    tf.logging.set_verbosity_error()
    tf.logging.disable_progress_bar()
    args.output.mkdir(parents=True, exist_ok=True)
    subject, rows = Subject(args), rows_of(args.model)
    inputs, references = subject.inputs()
    print(f"{args.model}, beam {args.num_beams}, {args.rounds} rounds of {args.sentences}, {args.threads} thread(s)\n")
    print("|", " | ".join(COLUMNS), "|\n" + "| --- " * len(COLUMNS) + "|")
    names = args.rows or row_names(args.model)
    timed = [name for name in names if name in rows]
    together = [name for name in timed if name in SAME_PEERS]
    for group in filter(None, [together, *([name] for name in timed if name not in together)]):
        for cells in measure({name: rows[name](subject) for name in group}, inputs, references, args):
            print("|", " | ".join(cells), "|", flush=True)
    for name in filter(WITHOUT_PEERS.__contains__, names):
        print(f"\n{name}", *WITHOUT_PEERS[name](subject, inputs), sep="\n- ", flush=True)


def measure(
    rows: dict[str, Row], inputs: list[Any], references: list[str] | None, args: argparse.Namespace
) -> Iterator[list[str]]:
    """The cells of each system. The `rows` take turns together, and a peer of several is run once.

    The last input is for warming up; the others start again if there are too few.
    """
    left_out = (*args.without, *([] if find_spec("ctranslate2") else [CTRANSLATE2]))
    lines = [
        (row, name, load) for row in rows for name, load in rows[row] if name == OURS or not name.startswith(left_out)
    ]
    loaders = {row if name == OURS else name: load for row, name, load in lines}
    systems = {key: load() for key, load in loaders.items()}
    for system in systems.values():
        system(inputs[-1:])
    count = args.sentences * args.rounds
    timed, correct = repeated(inputs[:-1], count), [repeated(references[:-1], count)] if references else []
    found = take_turns(systems, [timed[first : first + args.sentences] for first in range(0, count, args.sentences)])
    for row, name, _ in lines:
        ours, turns = found[row], found[row if name == OURS else name]
        speed = [f"{sum(turns.seconds):.2f}", f"{turns.rate:.2f}"]
        against = ["", ""] if turns is ours else [str(speed_up(ours, turns)), f"{turns.agreement(ours)}/{count}"]
        quality = [f"{score_corpus(turns.outputs, correct)['bleu']:.1f}" if correct else "", ""]
        if correct and turns.outputs != ours.outputs:
            counts = (References(correct).statistics("bleu", each.outputs) for each in (ours, turns))
            quality[1] = str(paired_bootstrap("bleu", *counts))
        yield [row, name, *speed, *against, *quality]


def memory(subject: Subject, inputs: list[Any]) -> Iterator[str]:
    """The resident memory that enabling and one call add to a model that has already run."""
    model = subject.load()
    weights = sum(weight.nbytes for weight in model.parameters())

    def call(**options: Any) -> None:
        generate(hlr.enable(model), subject.tokenizer, [subject.prefix + inputs[-1]], **options)

    generate(model, subject.tokenizer, [subject.prefix + inputs[-1]], 1)  # this reads the weights in from the file
    call(num_beams=subject.beams)  # and this our code
    modes: dict[str, Any] = {"exact": {}, "greedy": {"num_beams": 1}, "int8": {"int8": True}, "fast": {"fast": True}}
    for name, options in modes.items():
        hlr.disable(model)
        if found := memory_of(partial(call, **{"num_beams": subject.beams} | options), model.device):
            added, peak, own = (f"{size / 1e6:.0f} MB" for size in (*found, weights))
            yield f"{name}: enabling adds {added}, or {found[0] / weights:.0%} of the weights' {own}; at most {peak}"


def short_calls(subject: Subject, inputs: list[Any]) -> Iterator[str]:
    """How long a call of one sentence waits, while a call of `--sentences` runs on the same `Translator`."""
    translator = hlr.Translator(subject.load(), subject.tokenizer, prefix=subject.prefix, fast=True)
    translator(inputs[-1:])
    waits: list[float] = []
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(take_turns, {OURS: translator}, [repeated(inputs, subject.args.sentences)])
        for text in reversed(inputs[:-1]):
            if wait([long], timeout=0.5).done:
                break
            waits += take_turns({OURS: translator}, [[text]])[OURS].seconds
    yield f"the long call took {long.result()[OURS].seconds[0]:.1f} s"
    if waits:
        yield f"{len(waits)} calls during it took {median(waits):.2f} s at the median, and at most {max(waits):.2f} s"


WITHOUT_PEERS = {"memory": memory, "short-calls": short_calls}

if __name__ == "__main__":
    main()
