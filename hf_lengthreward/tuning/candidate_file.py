"""A decode kept on disk: it can be resumed, and tuned or reported from with no model."""

import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hf_lengthreward.core.atomic import mark_as_ours, write_atomically
from hf_lengthreward.core.candidates import Candidate, Candidates, Certificate, SentenceCandidates
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.config.loading import in_folder
from hf_lengthreward.core.config.saving import write_rewards
from hf_lengthreward.core.options import Search, Task, changed_since, stored_values
from hf_lengthreward.core.scorers import BeamScorer, scorer_from_dict, scorer_to_dict
from hf_lengthreward.errors import InputError, whole_number
from hf_lengthreward.text.readers.lines import PathName
from hf_lengthreward.text.readers.log import Log, check_version
from hf_lengthreward.text.readers.pairs import Pairs

FORMAT = "hf_lengthreward.candidates"
FORMAT_VERSION = 1
_CERTIFICATE_KEYS = ("lower_bound", "upper_bound", "certified", "num_beams")  # version 1 has no others
_START = json.dumps({"format": FORMAT})[:-1].encode()


class OtherWorkError(InputError):
    """The file holds a decode of other texts, of another model or with other settings."""


@dataclass
class CandidateFile:
    """JSON Lines: a header with the texts and the settings, then one line for each call of `append`.

    A last line that a crash left unfinished is dropped, so an `append` is kept whole or not at all.
    """

    path: Path
    pairs: Pairs
    config: LengthConfig
    search: Search
    meta: dict[str, Any]  # any JSON: the model, its revision, ...
    searched_with: BeamScorer | None = None
    sentences: dict[int, SentenceCandidates] = field(default_factory=dict)  # those decoded so far, by index
    _size: int = 0  # bytes, up to the end of the last whole line

    @classmethod
    def create(
        cls,
        path: PathName,
        pairs: Pairs,
        config: LengthConfig,
        search: Search,
        meta: Mapping[str, Any] | None = None,
        *,
        searched_with: BeamScorer | None = None,
        resume: bool = False,
    ) -> "CandidateFile":
        """Start a file, replacing an older candidate file. With `resume`, go on with it if it is for the same work."""
        new = cls(Path(path), pairs, config, search, json.loads(json.dumps(meta or {})), searched_with)
        if new.path.exists() and new.path.stat().st_size:
            if resume:
                return cls.load(path)._same_work_as(new)
            check_candidate_file(path)
        header = _line(new._header())
        new.path.parent.mkdir(parents=True, exist_ok=True)
        write_rewards(config, new.path.parent)
        write_atomically(path, header)
        new._size = len(header)
        return new

    @classmethod
    def load(cls, path: PathName) -> "CandidateFile":
        """Read a file, finished or not."""
        check_candidate_file(path)
        number = 1
        try:
            with open(path, "rb") as lines:
                loaded = cls._from_header(Path(path), json.loads(next(lines)))
                loaded._size = lines.tell()
                for line in lines:
                    number += 1
                    if line.strip() and (line.endswith(b"\n") or _is_json(line)):
                        loaded.sentences |= dict(_sentence(stored, len(loaded.pairs)) for stored in json.loads(line))
                        loaded._size = lines.tell()
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise InputError(f"{path} is damaged at line {number} ({type(error).__name__}: {error})") from None
        return loaded

    @property
    def missing(self) -> list[int]:
        """The indices of the sentences that are still to be decoded."""
        return [i for i in range(len(self.pairs)) if i not in self.sentences]

    def append(self, sentences: Mapping[int, SentenceCandidates]) -> None:
        """Add sentences, by their indices in `pairs`. They are on the disk when this returns."""
        line = _line([_stored_sentence(index, sentence) for index, sentence in sentences.items()])
        with closing(Log(self.path, self._size)) as log:
            if _has_whole_line(self.path, self._size):  # a crash leaves only an unfinished one
                raise InputError(f"another run has written to {self.path}: let one of the two finish, and resume")
            log.append(line if b"".join(log.blocks(log.size - 1)) == b"\n" else b"\n" + line)
        self._size = log.size
        self.sentences |= sentences
        if not self.missing:
            mark_as_ours(self.path)

    def candidates(self) -> Candidates:
        """The whole decode, in the order of `pairs`."""
        if self.missing:
            raise InputError(
                f"{self.path} holds {len(self.sentences):,} of {len(self.pairs):,} sentences: "
                "finish it by running the same command with --resume"
            )
        return Candidates(tuple(self.sentences[i] for i in range(len(self.pairs))), self.search, self.searched_with)

    def _header(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "config": self.config.to_dict(),
            "settings": stored_values(self.search),
            "searched_with": scorer_to_dict(self.searched_with),
            "meta": self.meta,
            "sources": self.pairs.sources,
            "references": self.pairs.references,
        }

    @classmethod
    def _from_header(cls, path: Path, header: Mapping[str, Any]) -> "CandidateFile":
        check_version(header, FORMAT_VERSION)
        sources, *references = (_list_of(str, texts) for texts in [header["sources"], *header["references"]])
        config, search = LengthConfig.from_dict(header["config"], in_folder(path.parent)), Search(**header["settings"])
        scorer = scorer_from_dict(header["searched_with"])
        return cls(path, Pairs(sources, references), config, search, dict(header["meta"]), scorer)

    def _same_work_as(self, new: "CandidateFile") -> "CandidateFile":
        before = self._identity()
        if changed := changed_since(before, dict.fromkeys(before) | new._identity()):
            raise OtherWorkError(f"cannot resume {self.path}: these have changed since it began: {', '.join(changed)}")
        self.config = new.config
        return self

    def _identity(self) -> dict[str, Any]:
        """All that decides the candidates. The config's scorer and its earlier tunings do not."""
        texts = stored_values(self.config, Task) | {"split_sentences": bool(self.config.split_sentences)}
        meta = {name: value for name, value in self.meta.items() if name != "sketch"}  # the checksum says more
        scores = {"scorer": self.searched_with, "rewards": self.config.rewards}
        return meta | vars(self.pairs) | texts | stored_values(self.search) | scores


def check_candidate_file(path: PathName) -> None:
    """Refuse any other kind of file by its first bytes."""
    try:
        with open(path, "rb") as file:
            start = file.read(len(_START) + 3)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if _START not in start:
        raise InputError(f"{path} is not a candidate file as `tune --candidate-file` writes it")


def _has_whole_line(path: Path, start: int) -> bool:
    with open(path, "rb") as file:
        file.seek(start)
        return any(line.strip() and line.endswith(b"\n") for line in file)


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return True


def _line(stored: Any) -> bytes:
    return json.dumps(stored).encode() + b"\n"


def _stored_sentence(index: int, sentence: SentenceCandidates) -> dict[str, Any]:
    certificate = sentence.certificate
    return {
        "index": int(index),
        "source_length": int(sentence.source_length),
        "candidates": [_stored_candidate(candidate) for candidate in sentence.candidates],
        "plain": sentence.plain and _stored_candidate(sentence.plain),
        "certificate": certificate and {name: getattr(certificate, name) for name in _CERTIFICATE_KEYS},
    }


def _stored_candidate(candidate: Candidate) -> list[Any]:
    return [candidate.text, float(candidate.log_prob), bool(candidate.cut), list(map(int, candidate.tokens))]


def _sentence(stored: Mapping[str, Any], count: int) -> tuple[int, SentenceCandidates]:
    candidates = tuple(_candidate(*fields) for fields in stored["candidates"])
    if not candidates:
        raise ValueError("a sentence has no candidates")
    return whole_number("index", stored["index"], 0, count - 1), SentenceCandidates(
        candidates,
        whole_number("source_length", stored["source_length"], 0),
        None if stored["plain"] is None else _candidate(*stored["plain"]),
        None if stored["certificate"] is None else Certificate(**stored["certificate"]),
    )


def _candidate(text: Any, log_prob: Any, cut: Any, tokens: Any) -> Candidate:
    if not isinstance(text, str | None) or not isinstance(cut, bool) or not log_prob < float("inf"):
        raise ValueError("a candidate must be [text, log-probability, cut, tokens]")
    return Candidate(tuple(_list_of(int, tokens)), float(log_prob), cut, text)


def _list_of(kind: type, values: Any) -> list[Any]:
    if not isinstance(values, list) or not set(map(type, values)) <= {kind}:
        raise ValueError(f"expected a list of {kind.__name__}")
    return values
