"""The parser, and how each kind of failure ends a run."""

import argparse
import os
import sys
from collections.abc import Container, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

from hf_lengthreward.errors import DecodingError, InputError

from . import console
from .console import launched_ranks

PROGRAM = "hf-lengthreward"
COMMANDS = {  # each with its summary, and the options that --help shows first
    "tune": (
        "Adapt a model to sentence pairs, without training it, and save the setting as a config.",
        "model source reference sample prefix source_lang target_lang num_beams output",
    ),
    "translate": (
        "Translate lines of text, or a document such as subtitles or a catalogue into a file of the same kind.",
        "model input output config prefix source_lang target_lang num_beams fast split_sentences faithful glossary "
        "memory update review resume",
    ),
    "serve": (
        "Translate for other programs, over LibreTranslate's HTTP API.",
        "model config prefix source_lang target_lang num_beams fast glossary memory host port",
    ),
    "evaluate": (
        "Score a model's translations, or a file of them, with BLEU, chrF and the length ratio.",
        "model hypothesis source reference config prefix baseline json",
    ),
    "score": (
        "Give the model's log-probability of each translation, to filter a corpus or rerank candidates.",
        "model source reference prefix output",
    ),
    "report": (
        "Compare beam sizes and corrections, and write a page that says which to use.",
        "model source reference prefix num_beams output",
    ),
    "benchmark": (
        "Time generate() with and without the plugin on this machine, and CTranslate2 if it is installed.",
        "model input prefix max_seconds json",
    ),
}
FAILED, BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 1, 2, 130, 141  # the last two are the shell's, for those signals


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)  # a new option must not break a script's abbreviation

    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{PROGRAM}: error: {message} (see {self.prog} --help)\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version  # too slow to import for every command

        from hf_lengthreward.core.kernels.builds import best_build

        build = best_build()
        print(PROGRAM, version(PROGRAM))
        print(f"CPU kernels: {build.name}" + (f", because {build.fault}" if build.fault else ""))
        parser.exit()


def build_parser(loaded: Container[str] = COMMANDS) -> argparse.ArgumentParser:
    """Only the `loaded` commands get their options. The others, and the libraries they need, are not imported."""
    parser = _Parser(prog=PROGRAM, description="Fast beam search with tuned length corrections for seq2seq models.")
    parser.add_argument(
        "--version", action=_Version, nargs=0, help="show the version and the CPU kernels in use, and exit"
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (summary, common) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, usage="%(prog)s [options]")
        if name not in loaded:
            continue
        module = import_module(f".{name}", __package__)
        module.add_arguments(command)
        command.add_argument("--quiet", action="store_true", help="show no progress, only warnings and errors")
        command.set_defaults(run=module.run)
        _show_first(command, common.split())
    return parser


def _show_first(command: argparse.ArgumentParser, names: list[str]) -> None:
    """Move these options from their groups to one of their own, at the top of the help."""
    groups = command._action_groups  # argparse has no public way to order them
    homes = {action.dest: (action, group) for group in groups for action in group._group_actions}
    common = command.add_argument_group("common options")
    for action, group in (homes[name] for name in names):
        group._group_actions.remove(action)
        common._group_actions.append(action)
    groups.insert(0, groups.pop())


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    words = sys.argv[1:] if argv is None else argv
    args = build_parser([word for word in words if word in COMMANDS][:1]).parse_args(words)
    with console.messages(quiet=args.quiet):
        status = _status(args)
    if status and launched_ranks() > 1:
        # An orderly exit would wait for the other ranks, which are waiting for this one.
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
    return status


def _status(args: argparse.Namespace) -> int:
    try:
        status = args.run(args)
        sys.stdout.flush()
        return status
    except InputError as error:
        return _fail(BAD_INPUT, str(error))
    except BrokenPipeError:
        _abandon_stdout()
        return CLOSED_PIPE
    except KeyboardInterrupt:
        return _fail(INTERRUPTED, "interrupted")
    except (DecodingError, MemoryError) as error:
        return _fail(FAILED, str(error) or "out of memory")
    except OSError as error:
        try:
            sys.stdout.flush()
        except OSError:
            _abandon_stdout()
        return _fail(FAILED, f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception:
        if launched_ranks() == 1:
            raise
        sys.excepthook(*sys.exc_info())
        return FAILED


def _fail(status: int, message: str) -> int:
    print(f"{PROGRAM}: error: {' '.join(message.splitlines())}", file=sys.stderr, flush=True)
    return status


def _abandon_stdout() -> None:
    """Python would flush it once more on exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
