from dataclasses import dataclass

import pytest

from hf_lengthreward.apps.cli.main import main


@dataclass
class Run:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs a command in this process, in a new folder. A string is split into arguments; anything else is one."""
    monkeypatch.chdir(tmp_path)

    def cli(*parts):
        argv = [word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])]
        capfd.readouterr()
        try:
            status = main(argv)
        except SystemExit as stop:
            status = stop.code
        return Run(status, *capfd.readouterr())

    return cli


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    from tests.tiny import tiny_model, tiny_tokenizer

    folder = tmp_path_factory.mktemp("models") / "tiny"
    tiny_model("t5").save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder
