"""Loading a model and its tokenizer, and telling whether two loads gave the same ones.

A name does not tell, since a folder or a Hub repo may be updated in place.
"""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
import transformers as tf

from hf_lengthreward.errors import InputError

from .config.length_config import LengthConfig
from .config.loading import (
    ADAPTER_CONFIG_NAME,
    CONFIG_NAME,
    GENERATION_CONFIG_KEY,
    GENERATION_CONFIG_NAME,
    MODEL_CONFIG_NAME,
    first_file,
    hub_failure,
    read_json,
)
from .internals import COMMIT_HASH, FROM_MODEL_CONFIG

_DTYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}
# Transformers takes a file that it could not fetch for one that is not there, and may go on with defaults. So each
# file that decides the output is fetched here first.
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
_VOCABULARIES = ("tokenizer.json", "vocab.json", "spiece.model", "sentencepiece.bpe.model")
# The keys of a generation config that do not change what a search finds.
_NOT_DECODING = (GENERATION_CONFIG_KEY, "transformers_version", FROM_MODEL_CONFIG, COMMIT_HASH)


def load_model(
    name_or_path: str | os.PathLike[str],
    *,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
    revision: str | None = None,
) -> tuple[Any, Any]:
    """Load a seq2seq or decoder-only model, in eval mode, and its tokenizer. No code from the model's repo is run.

    The device is a GPU if there is one. The dtype is the checkpoint's on a GPU, and float32 on a CPU, where half
    precision is slow. A PEFT adapter is merged into its base model.
    """
    name, place = os.path.expanduser(os.fspath(name_or_path)), _device(device)
    precision = _dtype(dtype, place)
    if os.path.isfile(name):
        raise InputError(f"cannot load the model {name}: it is a file, so give the folder that holds config.json")
    if not os.path.isdir(name) and (os.path.isabs(name) or name.startswith(".") or name.count("/") > 1):
        raise InputError(f"cannot load the model {name}: there is no such folder")
    if os.path.isdir(name) and revision not in (None, "main"):
        raise InputError(f"{name} is a folder, so it has no revision {revision!r}: revisions are for Hub models")
    with _one_line_errors(name):
        found = first_file(name, revision, ADAPTER_CONFIG_NAME, MODEL_CONFIG_NAME)
        if found and found.name == ADAPTER_CONFIG_NAME:
            model, tokenizer = _load_adapter(name, revision, precision)
        else:
            model, tokenizer = _load_weights(name, revision, precision), _load_tokenizer(name, revision)
        return model.to(place).eval(), tokenizer


def _load_weights(name: str, revision: str | None, dtype: Any) -> Any:
    if not first_file(name, revision, MODEL_CONFIG_NAME) and os.path.isdir(name):
        raise InputError(f"cannot load the model {name}: the folder has no config.json")
    config = tf.AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
    if config.is_encoder_decoder:
        auto, generates = tf.AutoModelForSeq2SeqLM, type(config) in tf.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
    else:  # BERT has a causal class too, but its checkpoints are not of it
        auto, kind = tf.AutoModelForCausalLM, tf.MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None)
        generates = kind is not None and kind.__name__ in (config.architectures or [kind.__name__])
    if not generates:
        raise InputError(f"{name} is a {config.model_type} model, not a text-to-text seq2seq or decoder-only model")
    if path := first_file(name, revision, GENERATION_CONFIG_NAME):
        read_json(path, f"{name}/{GENERATION_CONFIG_NAME}")  # Transformers would pass over a damaged one
    first_file(name, revision, *_WEIGHTS)
    model = auto.from_pretrained(name, revision=revision, dtype=dtype, trust_remote_code=False)
    check_embeddings(model)
    return model


def check_embeddings(model: Any) -> None:
    """Refuse a T5 model that Transformers 5.17 has loaded wrongly, such as MADLAD-400.

    If a checkpoint stores its embeddings only under the decoder's name, or the encoder's, that version fills the other
    side's from the output layer. The model then writes nonsense.
    """
    if not tf.__version__.startswith("5.17.") or not isinstance(model, tf.T5ForConditionalGeneration):
        return
    encoder, decoder = (side.embed_tokens.weight is model.lm_head.weight for side in (model.encoder, model.decoder))
    if encoder != decoder:
        raise InputError(
            f"Transformers {tf.__version__} has loaded {model.name_or_path or 'this model'} with the wrong embeddings: "
            'upgrade with pip install "transformers>=5.18", and load it again'
        )


def _load_tokenizer(name: str, revision: str | None) -> Any:
    advice = "save the tokenizer beside the model"
    if os.path.isdir(name) and not any(map(_is_tokenizer_file, os.listdir(name))):
        # Transformers would make up a tokenizer that reads every word as unknown.
        raise InputError(f"cannot load the model {name}: the folder has no tokenizer: {advice}")
    first_file(name, revision, "tokenizer_config.json")
    first_file(name, revision, *_VOCABULARIES)
    return tf.AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)


def _is_tokenizer_file(name: str) -> bool:
    return name.startswith(("tokenizer", "vocab")) or name.endswith((".model", ".spm"))


def _load_adapter(name: str, revision: str | None, dtype: Any) -> tuple[Any, Any]:
    try:
        import peft
    except ImportError:
        raise InputError(f"{name} is an adapter, and loading it needs peft: pip install peft") from None
    adapter = peft.PeftConfig.from_pretrained(name, revision=revision)
    if adapter.is_prompt_learning:
        raise InputError(f"{name} is a prompt-learning adapter, which cannot be merged into its model")
    if not (base := adapter.base_model_name_or_path):
        raise InputError(f"the adapter {name} names no base model: set base_model_name_or_path in adapter_config.json")
    with _one_line_errors(f"{base}, the base of the adapter {name}"):
        model = _load_weights(base, adapter.revision, dtype)
    if first_file(name, revision, "tokenizer_config.json"):
        tokenizer = _load_tokenizer(name, revision)
    else:
        tokenizer = _load_tokenizer(base, adapter.revision)
    if len(tokenizer) > model.get_input_embeddings().num_embeddings:  # tokens were added for the fine-tuning
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    if not (weights := first_file(name, revision, "adapter_model.safetensors", "adapter_model.bin")):
        raise InputError(f"the adapter {name} has no adapter_model.safetensors")
    model = peft.PeftModel.from_pretrained(model, str(weights.parent), torch_device="cpu").merge_and_unload()
    model.name_or_path = model.config.name_or_path = name  # a tuning records this, and it is no longer the base
    vars(model.config).pop(COMMIT_HASH, None)
    if first_file(name, revision, GENERATION_CONFIG_NAME):
        model.generation_config = tf.GenerationConfig.from_pretrained(name, revision=revision or "main")
    if first_file(name, revision, CONFIG_NAME):
        stored = LengthConfig.from_pretrained(name, revision=revision).to_dict()
        setattr(model.generation_config, GENERATION_CONFIG_KEY, stored)
    return model, tokenizer


@contextmanager
def _one_line_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the Hub, JSON, safetensors and tokenizers each raise kinds of their own
        reason = hub_failure(error) or next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise InputError(f"cannot load the model {name}: {reason}") from error


def _device(device: str | torch.device | None) -> torch.device:
    if device is None or device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        place = torch.device(device)
    except RuntimeError:
        raise InputError(f"unknown device {device!r}: use cpu, cuda or cuda:N") from None
    try:
        torch.zeros(1, device=place).item()
    except (AssertionError, ImportError, RuntimeError):  # which one depends on how torch was built
        raise InputError(f"the device {device} is not available on this machine") from None
    return place


def _dtype(dtype: str | torch.dtype | None, device: torch.device) -> Any:
    if dtype is None or dtype == "auto":
        return torch.float32 if device.type == "cpu" else "auto"
    if dtype not in _DTYPES and dtype not in _DTYPES.values():
        raise InputError(f"dtype must be float32, float16 or bfloat16, not {dtype!r}")
    return _DTYPES[dtype] if isinstance(dtype, str) else dtype


def weights_identity(model: Any) -> str:
    """The dtype and a checksum. Offloaded weights, and quantised ones that have no plain bytes, are left out."""
    checksum = 0
    for tensor in model.parameters():
        with suppress(RuntimeError, TypeError):
            checksum = zlib.crc32(tensor.detach().reshape(-1).view(torch.uint8).cpu().numpy(), checksum)
    return f"{str(model.dtype).removeprefix('torch.')}:{checksum:08x}"


def settings_identity(model: Any, tokenizer: Any) -> dict[str, str]:
    """The rest that a resumed run must agree on. The keys are stored, and name the change in a refusal."""
    settings = sorted(item for item in model.generation_config.to_diff_dict().items() if item[0] not in _NOT_DECODING)
    return {"generation_config": _checksum(settings), "tokenizer": _checksum(sorted(tokenizer.get_vocab().items()))}


def _checksum(value: Any) -> str:
    return f"{zlib.crc32(ascii(value).encode()):08x}"
