"""The record of sources. It tells an update which translations are current, where the output does not hold its sources.

It is a hidden file beside the output, since programs load every file in a folder of translations.
"""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..atomic import write_atomically
from ..errors import InputError, whole_number

FORMAT_VERSION = 1
UNTRANSLATED = "untranslated"  # in place of a digest: the output got the source itself
UNCERTAIN = "uncertain"  # the output was being replaced, so it may answer the old source or the new one


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def record_path(output: Path) -> Path:
    return output.with_name(f".{output.name}.sources")


@dataclass(frozen=True)
class SourceRecord:
    input: str = ""  # the digest of the whole file
    sources: dict[str, str] = field(default_factory=dict)  # by key, the digest of the source that was translated

    @classmethod
    def load(cls, output: Path) -> "SourceRecord":
        """An empty one if there is none."""
        try:
            stored = json.loads(record_path(output).read_bytes())
            if whole_number("format_version", stored["format_version"], 1) > FORMAT_VERSION:
                raise InputError("it is from a newer version of hf_lengthreward")
            return cls(stored["input"], dict(stored["sources"]))
        except FileNotFoundError:
            return cls()
        except (ValueError, LookupError, TypeError) as error:
            reason = error if isinstance(error, InputError) else "it is damaged, perhaps by a merge"
            advice = "restore it, or delete it to take every translation as current"
            raise InputError(f"cannot read {record_path(output)}: {reason}; {advice}") from None

    def save(self, output: Path) -> None:
        stored = {"format_version": FORMAT_VERSION, **asdict(self)}
        write_atomically(record_path(output), json.dumps(stored, indent=1, sort_keys=True, ensure_ascii=False) + "\n")

    def between(self, new: "SourceRecord") -> "SourceRecord":
        """What is true both before and after the output is replaced."""
        sources = {key: old if new.sources.get(key, old) == old else UNCERTAIN for key, old in self.sources.items()}
        return SourceRecord(UNCERTAIN, sources)
