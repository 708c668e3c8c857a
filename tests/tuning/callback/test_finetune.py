"""recipes/finetune.py, which also shows that the languages reach the callback."""

import pytest

from hf_lengthreward import InputError, LengthConfig, WordRewardCallback
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.tuning.pairs import tuning_pairs
from recipes import finetune
from tests.text.tokenizer.test_codes import KINDS, TEXTS, make, make_tokenizer

from .training import make_trainer

TRANSLATIONS = ["le chat", "un chien", "salut"]


@pytest.mark.parametrize("kind", KINDS)
def test_language_tokens_are_not_taken_for_text(kind, tmp_path):
    tokenizer, (_, source, target) = make_tokenizer(kind, tmp_path), KINDS[kind]
    if kind != "marian":
        tokenizer.src_lang, tokenizer.tgt_lang = source, target
    words, tag = ["cat", "dog"], ">>spa<< " if kind == "marian" else ""
    rows = [tokenizer(tag + word, text_target="mot") for word in words]
    assert tuning_pairs(rows, tokenizer=tokenizer) == Pairs([tag + word for word in words], [["mot", "mot"]])


def test_an_unknown_language_is_refused_before_training(tmp_path):
    model, tokenizer = make("nllb", tmp_path)
    callback = WordRewardCallback(
        TEXTS, TRANSLATIONS, tokenizer=tokenizer, source_lang="eng_Latn", target_lang="fra_Cyrl"
    )
    with pytest.raises(InputError, match="did you mean fra_Latn"):
        make_trainer(tmp_path, [callback], model).train()


@pytest.mark.parametrize(("kind", "options"), [("m2m100", ["--lora", "2"]), ("marian", [])])
def test_the_recipe_saves_a_model_with_its_reward_and_languages(tmp_path, kind, options):
    for part in make(kind, tmp_path):
        part.save_pretrained(tmp_path / "model")
    files = [tmp_path / "source.txt", tmp_path / "reference.txt"]
    for file, texts in zip(files, (TEXTS, TRANSLATIONS), strict=True):
        file.write_text("\n".join(texts))
    _, source, target = KINDS[kind]
    arguments = ["--model", tmp_path / "model", "--train", *files, "--dev", *files, "--output", tmp_path / "out"]
    arguments += ["--source-lang", source, "--target-lang", target, "--num-beams", 3, "--max-tokens", 30]
    finetune.main(list(map(str, [*arguments, "--num_train_epochs", 1, "--use_cpu", *options])))
    config = LengthConfig.from_pretrained(tmp_path / "out")
    assert (config.source_lang, config.target_lang, config.num_beams) == (source, target, 3)
    assert config.tunings[0].sentences == len(TEXTS)
    assert (tmp_path / "out" / "adapter_config.json").exists() == bool(options)
