"""Tuning time by beam size: one decode that is replayed, against a decode for each pass of the perceptron.

    python -m recipes.paper.tuning_time --source news.en --reference news.de --output timing

The defaults suit two cores. At full size, on a GPU: --sentences 1000 --beams 10 100 1000 --clock wall
"""

import json
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np

from hf_lengthreward import Translator, load_model
from hf_lengthreward.core.atomic import write_atomically
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.tuning.api import tune
from hf_lengthreward.tuning.methods import perceptron
from hf_lengthreward.tuning.metrics.statistics import References

from .study import Clock, make_parser, markdown_table, sample, shuffled_pairs


class Timings:
    """Runs each job once, and keeps its time and its result in a file."""

    def __init__(self, args: Any) -> None:
        self._path, self._clock = args.output / "timings.json", Clock(args.minutes)
        self.now = time.process_time if args.clock == "cpu" else time.perf_counter
        self._settings = [args.model, args.prefix, args.source, args.sentences, args.max_words]
        self._settings += [args.reference, args.int8, args.dtype, args.device, args.clock]
        self._done = json.loads(self._path.read_text()) if self._path.exists() else {}
        args.output.mkdir(parents=True, exist_ok=True)

    def run(self, name: str, job: Callable[[], Any]) -> tuple[float, Any]:
        key = f"{name} {self._settings}"
        if key not in self._done:
            self._clock.check()
            started, result = self.now(), job()
            self._done[key] = self.now() - started, result
            write_atomically(self._path, json.dumps(self._done, indent=1))
        return self._done[key]


def timed_tune(now: Callable[[], float], *args: Any, **options: Any) -> dict[str, Any]:
    """Time the decode inside the call: on a shared machine, two runs can differ by more than all the rest takes."""
    seconds, candidates = [], Translator.candidates

    def timed(*args: Any, **options: Any) -> Any:
        started, found = now(), candidates(*args, **options)
        seconds.append(now() - started)
        return found

    with patch.object(Translator, "candidates", timed):
        return tune(*args, progress=False, **options).to_dict() | {"decode_seconds": sum(seconds)}


def measure(model: Any, tokenizer: Any, pairs: Pairs, num_beams: int, args: Any, timings: Timings) -> list[Any]:
    options = {"num_beams": num_beams, "prefix": args.prefix, "int8": args.int8}
    tuning, result = timings.run(
        f"tune {num_beams}", lambda: timed_tune(timings.now, model, tokenizer, pairs, **options)
    )
    options |= {"config": LengthConfig(), "search_ratio": result["search_ratio"]}
    decode = result["decode_seconds"]
    row = [num_beams, f"{decode:.1f}", f"{tuning:.1f}", f"{tuning / decode:.2f}", f"{result['word_reward']:.2f}"]
    if args.no_passes:
        return row
    references, seconds = References(pairs.references), []

    def shortfall(reward: float) -> float:
        """Knowing its reward, such a search may stop early, so a pass costs less than the decode above."""
        translate = Translator(model, tokenizer, word_reward=reward, **options)
        spent, outputs = timings.run(f"pass {num_beams} {reward}", lambda: translate(pairs.sources))
        seconds.append(spent)
        output, reference = references.statistics("length_ratio", outputs).T
        return float(np.mean(reference - output))

    *_, reward = perceptron(shortfall)
    return [*row, len(seconds), f"{sum(seconds):.1f}", f"{reward:.2f}", f"{sum(seconds) / tuning:.1f}"]


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__)
    add = parser.add_argument
    add("--sentences", type=int, default=50, help="the size of the random sample")
    add("--beams", type=int, nargs="+", default=[4, 16, 32])
    add("--clock", choices=["cpu", "wall"], default="cpu", help="CPU time, of all threads, suits a shared machine")
    add("--no-passes", action="store_true", help="only compare tuning with its one decode")
    args = parser.parse_args(argv)
    pairs, timings = shuffled_pairs(args), Timings(args)
    pairs = pairs.subset(sample(pairs, args.sentences, args.max_words))
    model, tokenizer = load_model(args.model, device=args.device, dtype=args.dtype)
    tune(model, tokenizer, pairs.subset([0]), prefix=args.prefix, int8=args.int8, progress=False)  # warms up
    rows = [measure(model, tokenizer, pairs, num_beams, args, timings) for num_beams in args.beams]
    header = ["beam", "its decode (s)", "tune() (s)", "ratio", "γ", "passes", "a decode per pass (s)", "γ", "speed-up"]
    print(markdown_table(header[: len(rows[0])], rows))


if __name__ == "__main__":
    main()
