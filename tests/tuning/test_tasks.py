"""Tunings for several pairs, with each family's real way to name a language."""

import pytest
import sacrebleu
import torch
import transformers as tf

import hf_lengthreward as hlr
from hf_lengthreward.core.generate.tasks import groups_of
from hf_lengthreward.text.tasks import for_task
from hf_lengthreward.tuning.replay import Replay
from hf_lengthreward.tuning.tasks import cue_of, pairs_by_task
from tests.core.generate.test_tuned_model import warned
from tests.text.tokenizer.test_codes import KINDS, make
from tests.tiny import tiny_model, tiny_texts, tiny_tokenizer
from tests.tuning.made_up import BEST_WORDS, label_biased_model

TEXTS = ["ab cd", "efg"]
SPANISH = {"mbart": "es_XX", "mbart50": "es_XX", "m2m100": "es", "nllb": "spa_Latn", "marian": "spa"}


def rows_of(kind, tokenizer, target):
    """As the model's documentation says to tokenise."""
    if kind == "marian":
        return dict(tokenizer([f">>{target}<< {text}" for text in TEXTS], text_target=TEXTS))
    tokenizer.src_lang, tokenizer.tgt_lang = KINDS[kind][1], target
    return dict(tokenizer(TEXTS, text_target=TEXTS))


@pytest.mark.parametrize("kind", KINDS)
def test_each_pair_is_found_in_a_dataset_by_its_name_and_by_its_tokens(kind, tmp_path):
    (model, tokenizer), (_, source, french) = make(kind, tmp_path), KINDS[kind]
    config, own, rows = None, model.generation_config, []
    for target in ("French", "es"):
        options = {"source_lang": source, "target_lang": target, "max_new_tokens": 4, "progress": False}
        config = hlr.tune(model, tokenizer, TEXTS, TEXTS, config=config, keep_reward=True, **options).recommended
    assert [task.target_lang for task in config.tasks] == [SPANISH[kind], french]
    assert for_task(config, {"target_lang": "fr"}, tokenizer, own).tunings == config.others[0].tunings
    with warned("has no tuning"):
        assert not for_task(config, {"target_lang": "por" if kind == "marian" else "it"}, tokenizer, own).corrects
    for task in config.tasks:
        batch = rows_of(kind, tokenizer, task.target_lang)
        rows += [
            {"input_ids": ids, "labels": labels}
            for ids, labels in zip(batch["input_ids"], batch["labels"], strict=True)
        ]
        token = batch["labels"][0][-1 if kind == "mbart" else 0]
        padded = tokenizer.pad({"input_ids": batch["input_ids"]}, return_tensors="pt")
        setting = {"decoder_start_token_id" if kind == "mbart" else "forced_bos_token_id": token}.get
        assert groups_of(config, padded.input_ids, padded, setting) == [(task, [0, 1])]
    found = pairs_by_task(rows, None, None, tokenizer, own, "")
    assert [pairs.sources for pairs in found.values()] == [TEXTS] * 2
    assert [task[-1][1].strip("<> ") for task in found] == [SPANISH[kind], french]


def test_a_prompt_is_told_by_its_end_too():
    model, tokenizer = tf.GPT2LMHeadModel(tf.GPT2Config(n_layer=1, n_embd=8, n_head=1)), tiny_tokenizer()
    cue = cue_of(model, tokenizer, hlr.LengthConfig(prompt_template="w5 {source} w7"))
    assert cue.fits((5, 20, 21, 7), []) and not cue.fits((5, 20, 21, 8), [])


def test_a_tuning_of_format_2_gets_its_cue_when_another_joins_it():
    model, texts = tiny_model("t5"), tiny_texts(2)
    options = {"max_new_tokens": 4, "progress": False}
    stored = hlr.tune(model, tiny_tokenizer(), texts, texts, prefix="w5 ", **options).config.to_dict()
    old = hlr.LengthConfig.from_dict(stored | {"format_version": 2, "cue": None})
    both = hlr.tune(model, tiny_tokenizer(), texts, texts, prefix="w6 ", config=old, **options).config
    groups = groups_of(both, torch.tensor([[5, 9, 1], [6, 9, 1]]), {}, {}.get)
    assert [(config.prefix, rows) for config, rows in groups] == [("w5 ", [0]), ("w6 ", [1])]


def test_a_reward_that_gains_is_also_decoded_with_the_repairs_and_that_is_kept(tmp_path):
    model, texts = label_biased_model(), tiny_texts(8)
    model.generation_config.length_penalty = 0.0
    options = {"num_beams": 16, "candidate_file": tmp_path / "dev", "progress": False}
    result = hlr.tune(model, tiny_tokenizer(), texts, [BEST_WORDS] * 8, **options)
    assert result.gain.reliable and len(Replay.load(tmp_path / "dev").repaired) == 8
    assert hlr.tune_from_file(tmp_path / "dev").recommended == result.recommended
    ours, default = (
        sacrebleu.corpus_bleu(hlr.Translator(model, tiny_tokenizer(), config, num_beams=16)(texts), [[BEST_WORDS] * 8])
        for config in (result.recommended, None)
    )
    assert ours.score >= default.score
