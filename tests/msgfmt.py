"""GNU gettext's own opinion of a catalogue, where it is installed."""

import shutil
import subprocess

import pytest

needs_gettext = pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs GNU gettext")


def check_catalogue(path):
    """With its fuzzy entries too, which msgfmt would leave out."""
    if shutil.which("msgfmt"):
        run = subprocess.run(["msgfmt", "--check", "--use-fuzzy", "-o", "-", path], capture_output=True)
        assert run.returncode == 0, run.stderr.decode()
