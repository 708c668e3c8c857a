"""Give the model's log-probability of each translation, to filter a corpus or rerank candidates."""

import argparse
import json
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from hf_lengthreward.core.config.data import SHARED
from hf_lengthreward.core.declarations import options_of
from hf_lengthreward.core.options import Correction
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.documents.output import FileOutput, StreamOutput, check_lines_output
from hf_lengthreward.text.readers.lines import STANDARD_STREAM, is_stream
from hf_lengthreward.text.readers.pairs import Pairs

from . import console, options, resources

_CHUNK_PAIRS = 4096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_arguments(parser)
    options.add_pair_arguments(parser)
    add = parser.add_argument_group("output").add_argument
    add("--output", default=STANDARD_STREAM, metavar="FILE", help="default: standard output")
    add("--format", choices=["jsonl", "text"], default="jsonl", help="text is just the scores (default: jsonl)")
    names = {*SHARED, *options_of(Correction), "int8", "batch_size"}
    options.add_declared_arguments(parser, names.intersection(options.DECODING_OPTIONS))


def run(args: argparse.Namespace) -> int:
    with console.join_ranks(args.device) as ranks:
        config = ranks.from_first(lambda: resources.load_config(args))
        if not ranks.is_first:  # it takes its share of each chunk, and writes nothing
            for _ in _scored_chunks(args, config, Pairs([], [[]]), ranks):
                pass
            return 0
        check_lines_output(args.output, options.input_paths(args))
        pairs = options.read_pairs(args, splits=("train", "test", "validation", "dev"))
        if len(pairs.references) > 1:
            options.refuse(args, "takes one translation for each source here", "reference", "reference_column")
        output = (
            StreamOutput(args.output)
            if is_stream(args.output)
            else FileOutput(args.output, restart=True, resumable=False)
        )
        with closing(output):
            for lines in _scored_chunks(args, config, pairs, ranks):
                output.write(lines, None)
            output.finish()
    return 0


def _scored_chunks(args: argparse.Namespace, config: Any, pairs: Pairs, ranks: Ranks) -> Iterator[list[str]]:
    """Only the first rank's `pairs` count: it hands each chunk to the others."""
    translator, _ = resources.load_translator(args, config, ranks.accelerator)
    chunks = (range(len(pairs))[start : start + _CHUNK_PAIRS] for start in range(0, len(pairs), _CHUNK_PAIRS))
    work = (([place + 1 for place in places], pairs.subset(places)) for places in chunks)
    with console.progress_bar(len(pairs), title="scoring") as bar:
        while chunk := ranks.from_first(lambda: next(work, None)):
            numbers, part = chunk
            scores = translator.score(part.sources, part.references[0], line_numbers=numbers)
            bar.update(len(scores))
            yield [
                str(each.score) if args.format == "text" else json.dumps({"line": number, **each.to_dict()})
                for number, each in zip(numbers, scores, strict=True)
            ]
