"""The beam problem and its cure: BLEU against beam size with no correction, normalisation and a tuned reward.

    python -m recipes.paper.beam_problem --source news.en --reference news.de --output study

The defaults suit two cores. At full size, on a GPU:

    ... --sentences 1997 --beams 4 10 30 100 --widest-sentences 1997 --widest-max-words 1000 --competing-sentences 997

No line is scored with a reward that was tuned on it.
"""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tqdm import tqdm

from hf_lengthreward.atomic import write_atomically
from hf_lengthreward.candidates import Candidate, Candidates
from hf_lengthreward.config import LengthConfig
from hf_lengthreward.files import CandidateFile, Pairs
from hf_lengthreward.metrics import References, paired_bootstrap
from hf_lengthreward.scorers import BeamScorer, LengthNormalizationScorer, LogProbScorer, WordRewardScorer
from hf_lengthreward.text import Translator, load_model
from hf_lengthreward.tuning.decoding import Decoding
from hf_lengthreward.tuning.methods import Method
from hf_lengthreward.tuning.replay import ALL, Replay, texts_of
from hf_lengthreward.tuning.validation import held_out_outputs

from .study import Clock, make_parser, markdown_table, sample, shuffled_pairs, style_by_beam

Row = dict[str, Any]
FIXED: dict[str, BeamScorer] = {"no correction": LogProbScorer(), "normalisation": LengthNormalizationScorer()}
GUARDED = " + copy guard"


class Study:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.clock, self.all_pairs = args, Clock(args.minutes), shuffled_pairs(args)
        self.model, self.tokenizer = load_model(args.model, device=args.device, dtype=args.dtype)
        decoding = Decoding(self.model, self.tokenizer)
        self.config = decoding.search_config(self.all_pairs, Method(), LengthConfig(), prefix=args.prefix)
        self.lines = sample(self.all_pairs, args.sentences, args.max_words)

    def decode(self, lines: list[int], **options: Any) -> Replay:
        """Decode some lines, or take them from the folder. A file grows when a later run asks for more lines."""
        config = self.config.with_options(**options)
        parts = [config.beam_style, config.num_beams, config.copy_guard and "guard", config.scorer]
        name = "-".join(str(part) for part in parts if part)
        meta = {"model": self.args.model, "int8": self.args.int8, "dtype": self.args.dtype}
        path = self.args.output / f"{''.join(c if c.isalnum() or c in '.-' else '_' for c in name)}.jsonl"
        stored = CandidateFile.create(
            path, self.all_pairs, config, config.search(), meta, searched_with=config.scorer, resume=True
        )
        if missing := [line for line in lines if line not in stored.sentences]:
            self._fill(stored, sorted(missing, key=lambda line: len(self.all_pairs.sources[line])), name)
        found = Candidates(tuple(stored.sentences[line] for line in lines), stored.search, config.scorer)
        return Replay(self.all_pairs.subset(lines), config, found)

    def _fill(self, stored: CandidateFile, lines: list[int], name: str) -> None:
        translator = Translator(self.model, self.tokenizer, stored.config, int8=self.args.int8)
        size = max((200 if self.model.device.type == "cpu" else 20_000) // stored.search.num_beams, 1)
        with tqdm(desc=name, total=len(lines), unit=" lines") as bar:
            for chunk in (lines[start : start + size] for start in range(0, len(lines), size)):
                self.clock.check()
                found = translator.candidates([self.all_pairs.sources[line] for line in chunk], on_progress=bar.update)
                stored.append(dict(zip(chunk, found, strict=True)))

    def standard(self, lines: list[int], beams: list[int]) -> list[Row]:
        """One decode for each beam, with and without the guard; every system is a replay.

        The reward is cross-validated. That is noisy on a part of the sample, so a part also borrows that of the rest.
        """
        table = Table(self.all_pairs.subset(lines))
        for guard in (False, True):
            for num_beams in beams:
                replay, suffix = self.decode(lines, num_beams=num_beams, copy_guard=guard), GUARDED * guard
                if not guard:
                    table.add("plain generate()", num_beams, replay.outputs(None))
                for system, scorer in FIXED.items():
                    table.add(system + suffix, num_beams, replay.outputs(scorer))
                if self.args.reward is not None:
                    given = WordRewardScorer(self.args.reward)
                    table.add("given reward" + suffix, num_beams, replay.outputs(given), given)
                tuner = Method().tuner(replay)
                table.add("tuned reward" + suffix, num_beams, held_out_outputs(replay, tuner), tuner(ALL).scorer)
                if len(lines) < len(self.lines):
                    borrowed = self.reward_for(lines, min(num_beams, max(self.args.beams)), guard)
                    table.add("borrowed reward" + suffix, num_beams, replay.outputs(borrowed), borrowed)
        return table.rows

    def reward_for(self, lines: list[int], num_beams: int, guard: bool) -> BeamScorer | None:
        """The reward that the standard style's decode gives on all the other lines."""
        others = [line for line in self.lines if line not in lines]
        return Method().tuner(self.decode(others, num_beams=num_beams, copy_guard=guard))(ALL).scorer

    def competing(self, lines: list[int]) -> list[Row]:
        """The paper's beam needs a decode for each system, so it borrows its reward instead of making passes."""
        table = Table(self.all_pairs.subset(lines))
        for num_beams in sorted(self.args.competing_beams or self.args.beams):
            table.add("plain generate()", num_beams, self.decode(lines, num_beams=num_beams).outputs(None))
            systems: list[tuple[str, BeamScorer | None, bool]] = [
                (system, scorer, False) for system, scorer in FIXED.items()
            ]
            systems += [("tuned reward" + GUARDED * g, self.reward_for(lines, num_beams, g), g) for g in (False, True)]
            for system, scorer, guard in systems:
                options = {"num_beams": num_beams, "beam_scorer": scorer, "copy_guard": guard}
                table.add(
                    system, num_beams, self.decode(lines, beam_style="competing", **options).outputs(scorer), scorer
                )
        return table.rows


class Table:
    """Scores of systems on one set of lines. Add plain generate() at the narrowest beam first."""

    def __init__(self, pairs: Pairs) -> None:
        self.sources, self.references = pairs.sources, References(pairs.references)
        self.rows: list[Row] = []
        self._outputs: dict[tuple[str, int], list[str]] = {}

    def add(self, system: str, num_beams: int, outputs: list[Candidate], scorer: BeamScorer | None = None) -> None:
        texts = self._outputs[system, num_beams] = texts_of(outputs)
        ours = self.references.statistics("bleu", texts)
        first = next(iter(self._outputs.values()))
        narrowest = next(other for (name, _), other in self._outputs.items() if name == system)
        plain, own = (paired_bootstrap("bleu", ours, self.references.statistics("bleu", t)) for t in (first, narrowest))
        self.rows.append(
            {
                "system": system,
                "num_beams": num_beams,
                "sentences": len(texts),
                **self.references.scores(texts),
                "empty": texts.count(""),
                "copies": sum(map(is_copy, self.sources, texts)),
                "reward": getattr(scorer, "reward", None),
                "against_plain_at_narrowest_beam": asdict(plain),
                "against_itself_at_narrowest_beam": asdict(own),
            }
        )


def is_copy(source: str, output: str) -> bool:
    """Whether half of all their words are shared: the measure of Ott et al. (2018), which the guard does not use."""
    ours, theirs = set(output.split()), set(source.split())
    return 2 * len(ours & theirs) >= len(ours | theirs)


def as_markdown(rows: list[Row]) -> str:
    def cells(row: Row) -> list[Any]:
        change = "{value:+.1f} ({low:+.1f} to {high:+.1f})".format(**row["against_itself_at_narrowest_beam"])
        reward = "" if row["reward"] is None else f"{row['reward']:.2f}"
        scores = f"{row['bleu']:.1f}", change, f"{row['chrf']:.1f}", f"{row['length_ratio']:.3f}"
        return [row["system"], row["num_beams"], *scores, row["empty"], row["copies"], reward]

    systems = list(dict.fromkeys(row["system"] for row in rows))
    header = ["system", "beam", "BLEU", "from narrowest (95%)", "chrF", "length ratio", "empty", "copies", "γ"]
    return markdown_table(header, map(cells, sorted(rows, key=lambda row: systems.index(row["system"]))))


def plot(rows: list[Row], heading: str, path: Path) -> None:
    from matplotlib.figure import Figure

    colours = {
        "no correction": "#D55E00",
        "plain generate()": "#555555",
        "tuned reward": "#56B4E9",
        "normalisation" + GUARDED: "#009E73",
        "tuned reward" + GUARDED: "#0072B2",
    }
    figure = Figure(figsize=(8, 3.7), layout="constrained")
    for axes, key, title in zip(figure.subplots(1, 2), ("bleu", "length_ratio"), ("BLEU", "length ratio"), strict=True):
        for (system, colour), marker in zip(colours.items(), "vs^Do", strict=True):
            beams, values = zip(*((r["num_beams"], r[key]) for r in rows if r["system"] == system), strict=True)
            axes.plot(beams, values, marker=marker, color=colour, label=system if key == "bleu" else None)
        style_by_beam(axes, beams)
        axes.set_ylabel(title)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(heading, fontsize=10)
    figure.savefig(path, dpi=130)


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__)
    add = parser.add_argument
    add("--sentences", type=int, default=200, help="the size of the random sample")
    add("--beams", type=int, nargs="+", default=[4, 16, 100])
    add("--reward", type=float, help="also score this reward, tuned elsewhere: a small sample tunes a noisy one")
    add("--widest", type=int, default=1000, help="one more beam, run on fewer sentences")
    add("--widest-sentences", type=int, default=20, help="0 leaves it out")
    add("--widest-max-words", type=int, default=12, help="take only sources this short for it")
    add("--competing-sentences", type=int, default=40, help="for the paper's beam style; 0 leaves it out")
    add("--competing-beams", type=int, nargs="+", help="default: the same as --beams")
    args = parser.parse_args(argv)
    args.beams.sort()
    study = Study(args)
    if args.competing_sentences >= len(study.lines):
        parser.error("--competing-sentences must leave some of the sample to tune on")
    short = [line for line in study.lines if len(study.all_pairs.sources[line].split()) <= args.widest_max_words]
    results = {"standard": study.standard(study.lines, args.beams)}
    if args.widest_sentences:
        results["widest"] = study.standard(short[: args.widest_sentences], [*args.beams, args.widest])
    if args.competing_sentences:
        results["competing"] = study.competing(study.lines[: args.competing_sentences])
    write_atomically(args.output / "results.json", json.dumps(results, indent=1))
    for part, rows in results.items():
        print(f"## {part}: {rows[0]['sentences']} sentences\n\n{as_markdown(rows)}\n")
        if part != "competing":
            plot(rows, f"{args.model}, {rows[0]['sentences']} sentences", args.output / f"{part}.png")


if __name__ == "__main__":
    main()
