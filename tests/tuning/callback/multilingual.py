"""A tiny Marian model with LoRA, trained into two target languages. One rank and two run the same steps."""

import torch
import transformers as tf
from datasets import Dataset
from peft import AutoPeftModelForSeq2SeqLM

import hf_lengthreward as hlr
from tests.tiny import tiny_model
from tests.tiny_marian import marian_tokenizer

from .training import lora, make_trainer

TAGS = (">>deu<<", ">>fra<<")
TOKENIZER = marian_tokenizer(TAGS)
TEXTS = ["the house is old", "we like the garden", "it is late", "she reads a book"]
ROWS = [(tag, text) for text in TEXTS for tag in TAGS]
REFERENCES = {">>deu<<": "ja " * 24, ">>fra<<": "ja " * 6}
SOURCES = [f"{tag} {text}" for tag, text in ROWS]
DATA = Dataset.from_dict(dict(TOKENIZER(SOURCES, text_target=[REFERENCES[tag] for tag, _ in ROWS])))


def save_base(folder):
    tiny_model("marian", vocab_size=len(TOKENIZER), tie_word_embeddings=False).save_pretrained(folder)
    TOKENIZER.save_pretrained(folder)


def trainer_for(folder, model, *callbacks, **arguments):
    """Its `predictions` are those of each evaluation."""
    predictions = []
    options = {
        "train_dataset": DATA,
        "eval_dataset": DATA,
        "processing_class": TOKENIZER,
        "data_collator": tf.DataCollatorForSeq2Seq(TOKENIZER),
        "compute_metrics": lambda found: predictions.append(words(found.predictions)) or {},
    }
    arguments = {"max_steps": 2, "predict_with_generate": True, "per_device_eval_batch_size": 4} | arguments
    trainer = make_trainer(folder, list(callbacks), model, trainer_options=options, **arguments)
    trainer.predictions = predictions
    return trainer


def words(rows):
    return [[token for token in row if token > 1] for row in torch.as_tensor(rows).tolist()]


def load(checkpoint):
    return AutoPeftModelForSeq2SeqLM.from_pretrained(checkpoint, is_trainable=True).eval()


def train_and_predict(folder, base, **arguments):
    """What the last evaluation in training gives, and what a new Trainer gives for the checkpoint."""
    torch.manual_seed(0)
    model = lora(tf.AutoModelForSeq2SeqLM.from_pretrained(base))
    trainer = trainer_for(folder, model, hlr.WordRewardCallback(keep_reward=True), **arguments)
    trainer.train()
    trainer.accelerator.wait_for_everyone()
    again = trainer_for(folder, load(folder / "checkpoint-2"), hlr.WordRewardCallback(), **arguments)
    again.predict(DATA)
    logs = {key: value for entry in trainer.state.log_history for key, value in entry.items()}
    rewards = {key: value for key, value in logs.items() if key.startswith("word_reward/")}
    return {"rewards": rewards, "evaluated": trainer.predictions[-1], "predicted": again.predictions[0]}


def expected_of(checkpoint):
    """The same, from tuning the merged checkpoint for each language alone."""
    model, tokenizer = hlr.load_model(checkpoint, device="cpu")
    rewards, outputs = {}, {}
    for tag in TAGS:
        options = {"target_lang": tag, "keep_reward": True, "config": hlr.LengthConfig(), "progress": False}
        config = hlr.tune(model, tokenizer, TEXTS, [REFERENCES[tag].strip()] * len(TEXTS), **options).recommended
        rewards[f"word_reward/{tag.strip('<>')}"] = config.word_reward
        found = hlr.Translator(model, tokenizer, config).candidates(TEXTS, faithful=False).best(config.scorer)
        outputs |= {(tag, text): words([each.tokens])[0] for text, each in zip(TEXTS, found, strict=True)}
    assert len(set(rewards.values())) == 2, rewards
    rows = [outputs[row] for row in ROWS]
    return {"rewards": rewards, "evaluated": rows, "predicted": rows}
