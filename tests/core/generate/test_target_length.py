import pytest

import hf_lengthreward as hlr
from tests.articles import BRIDGE, LIBRARY
from tests.tiny import tiny_batch, tiny_model, tiny_tokenizer


@pytest.mark.download
def test_each_input_gets_whole_sentences_of_its_length_whatever_the_models_own_lengths():
    model, tokenizer = hlr.load_model("google-t5/t5-small")
    model.generation_config.update(min_length=45, max_length=50, num_beams=4)
    batch = tokenizer([f"summarize: {text}" for text in (LIBRARY, LIBRARY, BRIDGE)], padding=True, return_tensors="pt")
    ids = hlr.enable(model).generate(**batch, target_length=[25, 70, 25])
    short, long, bridge = (ids[:, 1:] == tokenizer.eos_token_id).int().argmax(1).add(1).tolist()
    texts = tokenizer.batch_decode(ids, skip_special_tokens=True)
    assert 20 <= short <= 30 and 56 <= long <= 84 and bridge < 15 and all(text.endswith(".") for text in texts)
    same = model.generate(**batch, target_length=25, tokenizer=tokenizer)
    assert tokenizer.decode(same[0], skip_special_tokens=True) == texts[0]


@pytest.mark.download
@pytest.mark.parametrize("minimum", [0, 40])
def test_it_needs_no_num_beams_and_keeps_the_callers_minimum(minimum):
    model, tokenizer = hlr.load_model("google-t5/t5-small")
    batch = tokenizer(f"summarize: {LIBRARY}", return_tensors="pt")
    (ids,) = hlr.enable(model).generate(**batch, target_length=20, min_new_tokens=minimum)[:, 1:]
    assert len(ids) > minimum and tokenizer.decode(ids).endswith(".</s>")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokenizer": None}, "pass tokenizer=tokenizer"),
        ({"target_length": [5, 6]}, "2 lengths for 6 inputs"),
        ({"target_length": 2.5}, "target_length"),
        ({"do_sample": True}, "do_sample"),
        ({"num_beams": 1}, "beam"),
    ],
    ids=str,
)
def test_what_cannot_work_is_refused(options, message):
    options = {"target_length": 5, "num_beams": 3, "tokenizer": tiny_tokenizer()} | options
    with pytest.raises(hlr.InputError, match=message):
        hlr.enable(tiny_model("t5")).generate(**tiny_batch(), **options)


def test_it_needs_an_enabled_model():
    with pytest.raises(hlr.InputError, match=r"enable\(model\)"):
        tiny_model("t5").generate(**tiny_batch(), custom_generate=hlr.beam_search, num_beams=3, target_length=5)
