import pytest
import torch
from peft import PrefixTuningConfig, PromptTuningConfig, get_peft_model

import hf_lengthreward as hlr
from tests.core.generate.helpers import tokens
from tests.tiny import tiny_batch, tiny_model, tiny_texts, tiny_tokenizer

OPTIONS = {"num_beams": 3, "max_new_tokens": 8}


def test_running_out_of_memory_in_the_encoder_of_a_generic_model_splits_the_batch():
    model, sizes = hlr.enable(tiny_model("blenderbot-small")), []
    translator = hlr.Translator(model, tiny_tokenizer(), faithful=False, **OPTIONS)
    expected = model.generate(**tiny_batch(), **OPTIONS), translator(tiny_texts(6))

    def cramped(_, args):
        sizes.append(len(args[0]))
        if len(args[0]) > 2:
            raise torch.OutOfMemoryError("out of memory")

    model.get_encoder().layers[0].register_forward_pre_hook(cramped)
    assert torch.equal(model.generate(**tiny_batch(), **OPTIONS), expected[0])
    assert translator(tiny_texts(6)) == expected[1]
    assert sizes == [6, 3, 2, 1, 3, 2, 1] * 2


@pytest.mark.parametrize("family", ["t5", "blenderbot-small"])
@pytest.mark.parametrize("settings", [{}, {"use_cache": False}, {"encoder_no_repeat_ngram_size": 1}], ids=str)
def test_both_entrances_read_a_generation_config_alike(family, settings):
    model = tiny_model(family)
    model.generation_config.update(**settings, min_length=4, forced_bos_token_id=9, suppress_tokens=[190])
    found = hlr.Translator(model, tiny_tokenizer(), faithful=False, **OPTIONS).candidates(tiny_texts(6))
    assert [each.plain.tokens for each in found] == tokens(model.generate(**tiny_batch(), **OPTIONS))


@pytest.mark.parametrize("kind", [PrefixTuningConfig, PromptTuningConfig])
def test_translator_runs_an_adapter_that_adds_virtual_tokens(kind):
    model = get_peft_model(tiny_model("t5", d_kv=8), kind(task_type="SEQ_2_SEQ_LM", num_virtual_tokens=3)).eval()
    expected = tokens(model.generate(**tiny_batch(), **OPTIONS))
    found = hlr.Translator(model, tiny_tokenizer(), faithful=False, **OPTIONS).candidates(tiny_texts(6))
    assert [each.plain.tokens for each in found] == expected
    assert expected != tokens(tiny_model("t5", d_kv=8).generate(**tiny_batch(), **OPTIONS))
