import json
import shutil

import peft
import pytest
import torch
import transformers as tf
from safetensors.torch import load_file, save_file

from hf_lengthreward import Translator, enable, load_model
from hf_lengthreward.core import checkpoints
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.scorers import WordRewardScorer
from hf_lengthreward.errors import InputError
from tests.tiny import tiny_batch, tiny_model, tiny_texts, tiny_tokenizer


def base_model():
    return tiny_model("bart", tie_word_embeddings=False)


@pytest.fixture
def folder(tmp_path):
    base_model().save_pretrained(tmp_path / "base")
    tiny_tokenizer().save_pretrained(tmp_path / "base")
    return tmp_path / "base"


def logits(model):
    return model(**tiny_batch(), decoder_input_ids=tiny_batch()["input_ids"]).logits


def refusal(name, **options):
    with pytest.raises(InputError) as error:
        load_model(name, **options)
    assert "\n" not in str(error.value)
    return str(error.value)


def test_a_folder_loads_in_eval_mode_and_in_the_dtype_asked_for(folder):
    model, tokenizer = load_model(folder, device="cpu")
    assert not model.training and tokenizer("w5").input_ids == [5, 1]
    assert torch.equal(logits(model), logits(base_model()))
    assert load_model(folder, dtype="bfloat16")[0].dtype == torch.bfloat16


def test_a_half_precision_checkpoint_runs_in_float32_on_a_cpu(folder):
    base_model().half().save_pretrained(folder)
    assert load_model(folder, device="cpu")[0].dtype == torch.float32


def test_an_adapters_folder_gives_the_adapted_model_and_its_config(folder, tmp_path):
    base, tokenizer = load_model(folder, device="cpu")
    lora = peft.LoraConfig(task_type="SEQ_2_SEQ_LM", target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    adapted, config = peft.get_peft_model(base, lora).eval(), LengthConfig(WordRewardScorer(0.7), num_beams=3)
    adapted.save_pretrained(tmp_path / "adapter")
    config.save_pretrained(tmp_path / "adapter")

    translator = Translator(*load_model(tmp_path / "adapter", device="cpu"))
    assert translator.config == config and translator.model.config.name_or_path == str(tmp_path / "adapter")
    assert torch.allclose(logits(translator.model), logits(adapted), atol=1e-2)
    assert not torch.allclose(logits(translator.model), logits(base_model()), atol=1e-1)
    assert translator(tiny_texts(4)) == Translator(adapted, tokenizer, config)(tiny_texts(4))

    shutil.rmtree(folder)
    assert "the base of the adapter" in refusal(tmp_path / "adapter")


def test_what_is_not_a_model_is_refused_in_one_line(folder, tmp_path):
    assert "no such folder" in refusal(tmp_path / "missing")
    assert "no config.json" in refusal(tmp_path)
    assert "it is a file" in refusal(folder / "config.json")
    assert "no revision" in refusal(folder, revision="v2")
    assert "unknown device" in refusal(folder, device="gpu")
    assert "not available" in refusal(folder, device="cuda:99")
    assert "dtype must be" in refusal(folder, dtype="int8")


@pytest.mark.parametrize("config", [tf.ViTConfig, tf.WhisperConfig])
def test_a_model_that_is_not_text_to_text_is_refused_before_its_weights_load(tmp_path, config):
    config().save_pretrained(tmp_path)
    assert f"is a {config.model_type} model, not a text-to-text" in refusal(tmp_path)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_damaged_file_is_refused_in_one_line(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:50])
    assert f"cannot load the model {folder}" in refusal(folder)


def test_a_damaged_generation_config_is_not_taken_for_none(folder):
    (folder / "generation_config.json").write_text('{"num_beams": 4, ')
    assert "generation_config.json is not valid JSON" in refusal(folder)


def test_a_model_too_large_for_its_device_is_refused_in_one_line(folder, monkeypatch):
    def out_of_memory(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.\nTried to allocate 2 GiB")

    monkeypatch.setattr(tf.BartForConditionalGeneration, "to", out_of_memory)
    assert "out of memory" in refusal(folder)


def test_a_folder_without_a_tokenizer_is_refused(tmp_path):
    tiny_model("t5").save_pretrained(tmp_path)
    assert "has no tokenizer" in refusal(tmp_path)


def test_code_in_a_models_folder_is_not_run(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    assert "custom code" in refusal(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_model_that_cannot_be_reached_is_refused_in_one_line(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert "cannot load the model nobody/nothing" in refusal("nobody/nothing")


@pytest.mark.parametrize("stored_as", ["decoder.embed_tokens", "encoder.embed_tokens", "shared"])
def test_a_t5_that_transformers_5_17_ties_wrongly_is_refused_with_the_way_out(stored_as, tmp_path, monkeypatch):
    """MADLAD-400 stores its embeddings as the decoder's, beside an output layer of its own."""
    (model := tiny_model("t5")).save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    weights = {name: each for name, each in load_file(tmp_path / "model.safetensors").items() if "embed_" not in name}
    weights[f"{stored_as}.weight"] = weights.pop("shared.weight")
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    tied = {f"{name}.weight": "shared.weight" for name in ("lm_head", "encoder.embed_tokens", "decoder.embed_tokens")}
    monkeypatch.setattr(tf.T5ForConditionalGeneration, "_tied_weights_keys", tied)  # in that version's order
    monkeypatch.setattr(checkpoints.tf, "__version__", "5.17.0")
    if stored_as == "shared":
        assert torch.equal(load_model(tmp_path)[0].encoder.embed_tokens.weight, model.shared.weight)
    else:
        assert 'pip install "transformers>=5.18"' in refusal(tmp_path)
        for use in (enable, lambda model: Translator(model, tiny_tokenizer())):
            with pytest.raises(InputError, match="wrong embeddings"):
                use(tf.AutoModelForSeq2SeqLM.from_pretrained(tmp_path))
