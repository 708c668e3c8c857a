"""A tiny training run, shared by the tests and by the program that the ranks run."""

import transformers as tf
from datasets import Dataset

from tests.tiny import tiny_model, tiny_texts, tiny_tokenizer

SOURCES = tiny_texts(7, seed=1, longest=5)
REFERENCES = tiny_texts(7, seed=2, shortest=7, longest=11)
CAP = {"max_new_tokens": 16}
KEEP = CAP | {"keep_reward": True}  # seven random lines show no reliable gain, so a reward is applied only on request


def marian():
    return tiny_model("marian", tie_word_embeddings=False)  # so that it loads as it was saved


def tokenised(sources, references):
    return Dataset.from_dict(dict(tiny_tokenizer()(sources, text_target=references)))


def lora(model):
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(task_type="SEQ_2_SEQ_LM", target_modules=["q_proj", "v_proj"], r=2, lora_dropout=0.1)
    return get_peft_model(model, config)


def make_trainer(folder, callbacks, model=None, kind=tf.Seq2SeqTrainer, trainer_options=None, **arguments):
    """Four steps, large enough to move the reward, with an evaluation and a checkpoint after every two."""
    model, tokenizer = model or marian(), tiny_tokenizer()
    defaults = {
        "max_steps": 4,
        "learning_rate": 0.002,
        "per_device_train_batch_size": 2,
        "eval_strategy": "steps",
        "eval_steps": 2,
        "save_steps": 2,
        "logging_steps": 1,
        "use_cpu": True,
        "disable_tqdm": True,
        "report_to": "none",
    }
    options = {
        "data_collator": tf.DataCollatorForSeq2Seq(tokenizer),
        "train_dataset": tokenised(tiny_texts(12, seed=3), tiny_texts(12, seed=4)),
        "eval_dataset": tokenised(SOURCES, REFERENCES),
        "processing_class": tokenizer,
    }
    args = (tf.Seq2SeqTrainingArguments if kind is tf.Seq2SeqTrainer else tf.TrainingArguments)(
        str(folder), **defaults | arguments
    )
    return kind(model, args, callbacks=callbacks, **options | (trainer_options or {}))


def logged(trainer, name="word_reward"):
    return {entry["step"]: entry[name] for entry in trainer.state.log_history if name in entry}
