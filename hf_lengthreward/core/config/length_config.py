"""`LengthConfig`: a config that can be saved, loaded and shared."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

from .data import ConfigData
from .loading import load_config
from .saving import push_config, save_config


@dataclass(frozen=True)
class LengthConfig(ConfigData):
    """A correction and its search. With the defaults it describes Transformers' own beam search."""

    def save_pretrained(self, save_directory: str | PathLike[str], **kwargs: Any) -> None:
        """Write this config to a folder: one of its own, or a model's."""
        save_config(self, save_directory, **kwargs)

    @classmethod
    def from_pretrained(cls, name_or_path: str | PathLike[str], **kwargs: Any) -> "LengthConfig":
        """Read a config from a folder, a file or a Hub repo. This runs no code from there."""
        return load_config(cls, name_or_path, **kwargs)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> Any:
        """Upload this config to a Hub repo, and return the commit."""
        return push_config(self, repo_id, **kwargs)
