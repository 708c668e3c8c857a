"""The command-line options that describe a model, and the model that they give."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from hf_lengthreward.errors import InputError, whole_number
from recipes.classical.grammar import Grammar, read_weights
from recipes.classical.language_model import LanguageModel
from recipes.classical.phrase import PhraseModel, read_phrase_table
from recipes.classical.syntax import SyntaxModel

EXAMPLES = Path(__file__).parent / "examples"
_FILES = {
    "phrase": {"table": "phrases.txt", "lm": "english.arpa"},
    "syntax": {"grammar": "grammar.txt", "glue": "glue.txt", "weights": "weights.txt", "lm": "english.arpa"},
}


def add_models(parser: argparse.ArgumentParser) -> list[argparse.ArgumentParser]:
    """Add the `phrase` and `syntax` commands, and return their parsers."""
    commands = parser.add_subparsers(dest="model", required=True)
    epilog = "With no model files, a tiny German-English example is used."
    phrase = commands.add_parser("phrase", help="a phrase table and a distortion limit", epilog=epilog)
    phrase.add_argument("--table", type=Path, help="lines of 'source ||| target ||| log10 probability'")
    for name, text in (
        ("table_limit", "translations kept for each source phrase; 0 keeps all"),
        ("distortion_limit", "the longest jump between phrases, in source words"),
        ("distortion_penalty", "the cost of each source word jumped"),
        ("word_reward", "added for each target word"),
    ):
        default = getattr(PhraseModel, name)
        flag = "--" + name.replace("_", "-")
        phrase.add_argument(flag, type=type(default), default=default, help=f"{text} (default: {default})")
    syntax = commands.add_parser("syntax", help="a synchronous grammar", epilog=epilog)
    add_syntax_arguments(syntax)
    for command in (phrase, syntax):
        add_common_arguments(command, order=3)
    return [phrase, syntax]


def add_syntax_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--grammar", type=Path, help="lines of '[X] ||| source ||| target ||| features', with unnamed features"
    )
    parser.add_argument("--glue", type=Path, help="the glue rules, in the same form")
    parser.add_argument(
        "--weights",
        type=Path,
        help="a Joshua configuration, or 'name weight' lines: lm_0, tm_pt_N, tm_glue_N, WordPenalty, OOVPenalty",
    )
    parser.add_argument(
        "--max-span", type=int, default=SyntaxModel.max_span, help="source words under one rule (default: %(default)s)"
    )


def add_common_arguments(parser: argparse.ArgumentParser, order: int) -> None:
    parser.add_argument("--lm", type=Path, help="an ARPA language model")
    parser.add_argument("--order", type=int, default=order, help="the longest n-grams to use (default: %(default)s)")
    parser.add_argument("--input", type=Path, help="tokenised sentences, one a line")


def fill_in_example(args: argparse.Namespace) -> None:
    """Use the example's files if no model file is named. Otherwise all the files must be."""
    files = _FILES[args.model]
    if all(getattr(args, name) is None for name in files):
        vars(args).update({name: EXAMPLES / file for name, file in files.items()})
        args.input = args.input or EXAMPLES / "german.txt"
    if missing := [f"--{name}" for name in (*files, "input") if getattr(args, name) is None]:
        raise InputError(f"missing {', '.join(missing)}")


def load_model(args: argparse.Namespace) -> PhraseModel | SyntaxModel:
    return load_syntax_model(args) if args.model == "syntax" else _load_phrase_model(args)


def load_syntax_model(args: argparse.Namespace) -> SyntaxModel:
    grammar = Grammar(args.grammar, args.glue, read_weights(args.weights))
    return SyntaxModel(grammar, _load_language_model(args), args.max_span)


def _load_phrase_model(args: argparse.Namespace) -> PhraseModel:
    settings = (args.distortion_limit, args.distortion_penalty, args.word_reward, args.table_limit)
    return PhraseModel(read_phrase_table(args.table), _load_language_model(args), *settings)


def _load_language_model(args: argparse.Namespace) -> LanguageModel:
    return LanguageModel(args.lm, whole_number("--order", args.order, 1))


def run(command: Callable[[argparse.Namespace], int | None], args: argparse.Namespace) -> int:
    """Run a command and return its exit status, which is 2 for bad input."""
    try:
        return command(args) or 0
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
