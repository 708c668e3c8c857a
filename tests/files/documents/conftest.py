import pytest

from hf_lengthreward.files.documents import DocumentOptions, read_document
from hf_lengthreward.files.documents.document import Answer


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")

    def read(kind, content, **options):
        path = folder / f"in.{kind}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_document(str(path), kind, DocumentOptions(**options))

    return read


@pytest.fixture(scope="session")
def through(read):
    """The output and the flags that a document gets from `model`: a function of a text, or a table of all texts."""

    def through(kind, content, model=str, **options):
        document, model = read(kind, content, **options), getattr(model, "pop", model)
        answers = [model(segment.text) for segment in document.segments]
        text, flagged = document.translated([each if isinstance(each, Answer) else Answer(each) for each in answers])
        return text, {place: sorted(flags) for place, flags in flagged.items() if flags}

    return through
