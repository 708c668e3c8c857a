"""Runs a page's examples as a reader would: `pycon` blocks as doctests, and `console` blocks command by command."""

import doctest
import re
import shlex
import subprocess
from pathlib import Path

from hf_lengthreward.apps.cli.main import main

FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks(page, *languages):
    """Each block's language and text, in the page's order."""
    pattern = rf"^```({'|'.join(languages)})\n(.*?)^```"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def run_pycon(text, names):
    test, report = doctest.DocTestParser().get_doctest(text, names, "example", None, 0), []
    results = doctest.DocTestRunner(optionflags=FLAGS).run(test, out=report.append, clear_globs=False)
    names.update(test.globs)
    assert results.attempted and not results.failed, "".join(report)


def run_console(text, capfd):
    """`cat` of a file that is not there yet makes it from the lines shown."""
    for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
        words = shlex.split(command.replace("\\\n", " "), comments=True)
        if len(words) == 2 and words[0] == "cat" and not Path(words[1]).exists():
            Path(words[1]).write_text(shown, encoding="utf-8")
            continue
        capfd.readouterr()
        if words[0] == "hf-lengthreward" and not {"|", ">", "<", "&&"} & set(words):
            status = _status_of(words[1:])
        else:
            status = subprocess.run(command, shell=True, check=False).returncode
        printed = re.sub(r"\r.*\n?", "", "".join(capfd.readouterr()).replace("\r\n", "\n"))  # without progress bars
        assert doctest.OutputChecker().check_output(shown, printed, FLAGS), f"$ {command}\n{printed}"
        assert status == 0 or "error" in shown


def _status_of(arguments):
    try:
        return main(arguments)
    except SystemExit as stop:  # as argparse ends --version
        return stop.code
