"""Saving a config to a folder, and pushing it to the Hub. Both keep whatever else is there."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from pprint import pformat
from typing import TYPE_CHECKING, Any

from hf_lengthreward.errors import InputError

from ..atomic import back_up, write_atomically
from ..internals import FROM_MODEL_CONFIG
from ..rewards import Find
from . import loading
from .card import CardDetails, updated_card
from .data import is_same_task, task_name
from .loading import ADAPTER_FIELD, CONFIG_NAME, GENERATION_CONFIG_KEY, find_config, in_folder, json_text, read_json

if TYPE_CHECKING:
    from .length_config import LengthConfig

logger = logging.getLogger(__name__)


FIRST_LINE = "# Written by hf-lengthreward, and written again whenever the config is saved."

# The file that `generate(custom_generate="user/repo", trust_remote_code=True)` runs.
# Transformers does not tell the function which repo it came from, so the file carries the config itself.
_MODULE = """{first_line}
from hf_lengthreward.hub import generate_with_config

CONFIG = {config}


def generate(*args, model, **kwargs):
    return generate_with_config(CONFIG, model, *args, **kwargs)
"""


def save_config(
    config: "LengthConfig",
    directory: str | PathLike[str],
    *,
    card: CardDetails | None = None,
    custom_generate: bool | None = None,
    repo_id: str | None = None,
    push_to_hub: bool = False,
    **push_options: Any,
) -> None:
    """Write `config` to a folder: into the generation config if the folder holds a model, else in a file of its own.

    A folder of its own also gets a model card and, unless `custom_generate` is False, `custom_generate/generate.py`.
    `repo_id` names the config in the card's examples, and with `push_to_hub` is where it goes (default: the
    folder's name).
    """
    if push_options and not push_to_hub:
        raise InputError(f"unknown options, or options that need push_to_hub=True: {', '.join(push_options)}")
    folder = Path(os.path.expanduser(directory))
    if folder.exists() and not folder.is_dir():
        raise InputError(f"cannot save the config in {folder}: it is a file, not a folder")
    repo_id = repo_id or folder.resolve().name
    for name, content in _changed_files(config, in_folder(folder), str(folder), repo_id, card, custom_generate).items():
        if content is None:
            (folder / name).unlink(missing_ok=True)
        else:
            _write(folder / name, content)
    if push_to_hub:
        push_config(config, repo_id, card=card, custom_generate=custom_generate, **push_options)


def push_config(
    config: "LengthConfig",
    repo_id: str,
    *,
    commit_message: str | None = None,
    commit_description: str | None = None,
    private: bool | None = None,
    token: str | bool | None = None,
    revision: str | None = None,
    create_pr: bool = False,
    tags: Sequence[str] | None = None,
    card: CardDetails | None = None,
    custom_generate: bool | None = None,
) -> Any:
    """Upload the files that `save_config` would write, in one commit, and return its `CommitInfo`.

    The repo and the branch are made if they are missing. The options are those of Transformers' `push_to_hub`.
    """
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

    _ = config.to_dict(), _reward_files(config)  # one that cannot be stored must fail before it leaves an empty repo
    if tags:
        card = card or CardDetails()
        card = replace(card, tags=(*card.tags, *CardDetails(tags=tags).tags))
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
    head = _head(api, repo_id, revision)
    present = {file.rfilename for file in head.siblings or ()}

    def find(name: str) -> Path | None:
        return Path(api.hf_hub_download(repo_id, name, revision=head.sha)) if name in present else None

    files = _changed_files(config, find, repo_id, repo_id, card, custom_generate)
    return api.create_commit(
        repo_id,
        [CommitOperationDelete(name) if x is None else CommitOperationAdd(name, x) for name, x in files.items()],
        commit_message=commit_message or "Upload length config",
        commit_description=commit_description,
        revision=revision,
        create_pr=create_pr,
        parent_commit=head.sha,  # the Hub refuses the commit if the files have changed since they were read
    )


def _write(path: Path, text: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # In the Hub's cache a link leads to a file that other revisions share: replace the link, not that file.
    target = path.with_name(f".{path.name}.new") if path.is_symlink() else path
    # The model's own files keep every key but ours, so they need no backup.
    write_atomically(
        target, text, backup=path.name not in (loading.GENERATION_CONFIG_NAME, loading.ADAPTER_CONFIG_NAME)
    )
    if target != path:
        target.replace(path)


def _head(api: Any, repo_id: str, revision: str | None) -> Any:
    from huggingface_hub.errors import RevisionNotFoundError

    try:
        return api.model_info(repo_id, revision=revision)
    except RevisionNotFoundError:
        if revision is None or revision.startswith("refs/pr/"):
            raise
    api.create_branch(repo_id, branch=revision, exist_ok=True)
    return api.model_info(repo_id, revision=revision)


def _changed_files(
    config: "LengthConfig", find: Find, place: str, name: str, card: CardDetails | None, custom_generate: bool | None
) -> dict[str, bytes | None]:
    """The content of each file, or None to remove it, in an order that is safe to break off.

    Nothing is written here, so a refusal leaves everything as it was.
    """
    try:
        old = find_config(type(config), find, place, whole=False)
    except InputError:
        old = type(config)()
    _warn_of_replaced_tunings(config, old, place)
    files, unused = {}, [each.name for each in old.all_rewards if each.data and each not in config.all_rewards]
    generation_config, adapter = _generation_config(find, place), find(loading.ADAPTER_CONFIG_NAME)
    if generation_config is not None:
        ours = {FROM_MODEL_CONFIG: False, GENERATION_CONFIG_KEY: config.to_dict()}
        files[loading.GENERATION_CONFIG_NAME] = json_text(generation_config | ours)
    if adapter:
        files[loading.ADAPTER_CONFIG_NAME] = _adapter_config(adapter, config)
    if generation_config is None or adapter or find(CONFIG_NAME):
        files[CONFIG_NAME] = json_text(config.to_dict())
    alone = generation_config is None and not adapter
    if _writes_module(find(loading.CUSTOM_GENERATE_NAME), place, custom_generate, alone):
        stored = pformat(config.to_dict(), width=110, sort_dicts=False)
        files[loading.CUSTOM_GENERATE_NAME] = _MODULE.format(first_line=FIRST_LINE, config=stored)
    old_card = find(loading.CARD_NAME)
    if alone or old_card:
        has_module = loading.CUSTOM_GENERATE_NAME in files
        text = updated_card(old_card.read_bytes() if old_card else b"", config, name, card, has_module, start=alone)
        if text is not None:
            files[loading.CARD_NAME] = text
    return {**_reward_files(config), **{name: text.encode() for name, text in files.items()}, **dict.fromkeys(unused)}


def _reward_files(config: "LengthConfig") -> dict[str, bytes]:
    return {rewards.name: rewards.content() for rewards in config.all_rewards}


def write_rewards(config: "LengthConfig | None", folder: Path) -> None:
    """For one who writes the config's JSON into `folder` by other means. Rewards that were not found are left out."""
    for rewards in config.all_rewards if config else ():
        if rewards.data is not None:
            _write(folder / rewards.name, rewards.data)


def _warn_of_replaced_tunings(config: "LengthConfig", old: "LengthConfig", place: str) -> None:
    for task in old.tasks:
        kept = {tuning.num_beams for new in config.tasks if is_same_task(new, task) for tuning in new.tunings}
        if lost := [tuning.num_beams for tuning in task.tunings if tuning.num_beams not in kept]:
            logger.warning(
                "%s had tunings for the beam sizes %s with %s, which are replaced. "
                "To keep those that are for the same model, pass config=%r to tune()",
                *(place, lost, task_name(task), str(place)),
            )


def write_beside_adapter(config: "LengthConfig | None", folder: Path) -> None:
    """An adapter is saved without a generation config. None removes a config, which would be for earlier weights."""
    if config is None:
        back_up(folder / CONFIG_NAME)
        (folder / CONFIG_NAME).unlink(missing_ok=True)
    else:
        write_rewards(config, folder)
        _write(folder / CONFIG_NAME, json_text(config.to_dict()))
    if (path := folder / loading.ADAPTER_CONFIG_NAME).is_file():
        _write(path, _adapter_config(path, config))


def _adapter_config(path: Path, config: "LengthConfig | None") -> str:
    """The adapter's own config, with a copy of ours for `enable` to find once PEFT has loaded the adapter."""
    stored = read_json(path, str(path))
    field = {key: value for key, value in (stored.get(ADAPTER_FIELD) or {}).items() if key != GENERATION_CONFIG_KEY}
    field |= {GENERATION_CONFIG_KEY: config.to_dict()} if config else {}
    return json_text(stored | {ADAPTER_FIELD: field or None})


def _generation_config(find: Find, place: str) -> dict[str, Any] | None:
    """The generation config of the model that is there, or None if there is no model."""
    if path := find(loading.GENERATION_CONFIG_NAME):
        return read_json(path, f"{place}/{loading.GENERATION_CONFIG_NAME}")
    path = find(loading.MODEL_CONFIG_NAME)
    if path is None or b'"model_type"' not in path.read_bytes():
        return None
    from transformers import GenerationConfig

    # An older model keeps its generation settings in config.json, which is not consulted once the new file exists.
    return GenerationConfig.from_model_config(read_json(path, f"{place}/{loading.MODEL_CONFIG_NAME}")).to_diff_dict()


def _writes_module(existing: Path | None, place: str, wanted: bool | None, alone: bool) -> bool:
    if existing is None:
        return alone if wanted is None else wanted
    if FIRST_LINE.encode() in existing.read_bytes():
        return True  # we wrote it, and it holds a copy of the old config
    if wanted:
        raise InputError(f"{place} has a {loading.CUSTOM_GENERATE_NAME} of its own: remove it, or save elsewhere")
    return False
