"""The `benchmark` command. It starts where only torch and Transformers are installed, so it shares no options."""

import argparse
import json
import tempfile
from pathlib import Path
from time import perf_counter
from typing import Any

from hf_lengthreward.errors import InputError, finite_number

_SAMPLE = Path(__file__).parent.parent / "sample" / "sample.en"
_RANDOM_SENTENCES = 20_000
_ROW = "{:>5}  {:>4}  {:<12}  {:>11}  {:<22}  {:>7}  {:>11}"
_HEADER = _ROW.format("batch", "beam", "system", "sentences/s", "ours is faster by", "peak MB", "same output")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--model", metavar="NAME", help="a Hub name or a folder (default: random weights of opus-mt's shape)")
    add("--input", metavar="FILE", help="texts for --model, one on each line, in UTF-8 (default: 60 in English)")
    add("--prefix", default="", metavar="TEXT", help="put this before each text, as T5 needs")
    add("--device", help="cpu, cuda, cuda:1, ... (default: a GPU if there is one)")
    add("--dtype", choices=["float32", "float16", "bfloat16"], help="the type of the weights")
    add("--max-seconds", type=float, default=300, metavar="S", help="start nothing that would end later (default: 300)")
    add("--json", action="store_true", help="print each figure as a line of JSON")


def run(args: argparse.Namespace) -> int:
    deadline = perf_counter() + finite_number("--max-seconds", args.max_seconds, minimum=1)
    if args.model is None and (args.input or args.prefix):
        raise InputError("--input and --prefix need --model: the random weights know no real words")
    texts = [] if args.model is None else [args.prefix + text for text in _read(Path(args.input or _SAMPLE))]

    import transformers as tf

    from hf_lengthreward.core.decoders.graphs import only_our_threads

    from ..benchmark.suite import Suite
    from ..benchmark.workload import random_sentences, save_random_opus_mt

    tf.logging.disable_progress_bar()
    only_our_threads.set()  # or a thread that a download has left would turn the CUDA graphs off
    suite = Suite(texts or random_sentences(_RANDOM_SENTENCES), deadline)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if args.model is None:
            save_random_opus_mt(Path(scratch, "model"))
        setup = suite.load(args.model or f"{scratch}/model", args.device, args.dtype, Path(scratch, "converted"))
        setup["model"] = args.model or "random weights of opus-mt's shape"
        print(json.dumps(setup) if args.json else _text(setup), flush=True)
        timed = False
        for figure in suite.figures():
            if figure["kind"] == "speed" and not (timed or args.json):
                print(f"\n{_HEADER}")
            timed |= figure["kind"] == "speed"
            print(json.dumps(figure) if args.json else _text(figure), flush=True)
    if not timed:
        raise InputError(f"nothing could be timed within --max-seconds {args.max_seconds:g}")
    return 0


def _read(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path} is not in UTF-8") from None
    texts = [line for line in lines if line.strip()]
    if len(set(texts)) < 2:
        raise InputError(f"{path} needs at least two different lines: one to warm up, and one to time")
    return texts


def _text(figure: dict[str, Any]) -> str:
    from ..benchmark.meters import Ratio

    if figure["kind"] == "setup":
        versions = ", ".join(f"{name} {version}" for name, version in figure["versions"].items())
        return f"{figure['model']}, {figure['dtype']}, on {figure['device']}\n{versions}"
    if figure["kind"] == "check":
        counts = ", ".join(f"{name} {count} of {figure['sentences']}" for name, count in figure["identical"].items())
        return f"outputs that equal Transformers' at beam {figure['beams']}: {counts}"
    if figure["kind"] == "skipped":
        return f"{figure['batch'] or 'max':>5}  {figure['beams']:>4}  left out: {figure['reason']}"
    ratio = str(Ratio(figure["our_speed_up"], figure["interval"])) if figure["our_speed_up"] else ""
    if ratio and not figure["interval"]:
        ratio += " (under 3 rounds)"
    return _ROW.format(
        figure["batch"],
        figure["beams"],
        figure["system"],
        f"{figure['sentences_per_second']:.1f}",
        ratio,
        round(figure["peak_bytes"] / 1e6) if figure["peak_bytes"] else "",
        f"{figure['identical']}/{figure['sentences']}",
    )
