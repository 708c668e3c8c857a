import pytest

from hf_lengthreward import translate_file
from tests.msgfmt import check_catalogue
from tests.stub import Stub


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """The stub, the output and the flags of a document that is translated by `model`, as a `Stub` takes it."""
    folder = tmp_path_factory.mktemp("documents")

    def run(kind, content, model=str, source_lang="en", target_lang=None, **options):
        for old in folder.iterdir():
            old.unlink()
        path, output, stub = folder / f"in.{kind}", folder / "out", Stub(model, source_lang, target_lang)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        flagged = translate_file(stub, path, output, format=kind, **options)
        if kind == "po":
            check_catalogue(output)
        return stub, output.read_bytes().decode(), {place: list(flags) for place, flags in flagged.items()}

    return run


@pytest.fixture(scope="session")
def read(run):
    """What the model is asked: `.asked` has the texts, and `.limits` their limits."""
    return lambda *arguments, **options: run(*arguments, **options)[0]


@pytest.fixture(scope="session")
def through(run):
    return lambda *arguments, **options: run(*arguments, **options)[1:]
