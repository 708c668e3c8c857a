"""The small Marian models of `small_marian.py`: their data, their tokenizer and their training."""

import argparse
import io
import json
import math
import random
from functools import partial
from pathlib import Path
from typing import Any

import sentencepiece
import transformers as tf
from datasets import Dataset

import hf_lengthreward as hlr
from recipes.common import Pair, sides

EVALUATIONS = 6  # for each model; each also leaves a checkpoint to resume from


def split(pairs: list[Pair], held_out: int) -> tuple[list[Pair], list[Pair], list[Pair]]:
    """Training, tuning and test pairs. A source with several translations lies in just one of them."""
    by_source: dict[str, list[Pair]] = {}
    for pair in pairs:
        by_source.setdefault(pair.source, []).append(pair)
    groups = list(by_source.values())
    if len(groups) <= 2 * held_out:
        raise hlr.InputError(f"{len(groups):,} different sources are too few to hold out twice {held_out:,}")
    random.Random(0).shuffle(groups)
    training = [pair for group in groups[2 * held_out :] for pair in group]
    firsts = [group[0] for group in groups]
    return training, firsts[:held_out], firsts[held_out : 2 * held_out]


def make_tokenizer(pairs: list[Pair], folder: Path, args: argparse.Namespace) -> Any:
    """As in opus-mt: a SentencePiece model for each side, and one vocabulary from </s> to <pad>."""
    if (folder / "tokenizer_config.json").exists():
        return tf.MarianTokenizer.from_pretrained(folder)
    folder.mkdir(parents=True, exist_ok=True)
    pieces = ["</s>", "<unk>"]
    for side, texts in zip(("source", "target"), sides(pairs), strict=True):
        trained = io.BytesIO()
        options = {"vocab_size": args.pieces, "character_coverage": 1.0, "bos_id": -1, "num_threads": 1}
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts), model_writer=trained, minloglevel=2, **options
        )
        (folder / f"{side}.spm").write_bytes(trained.getvalue())
        pieces += sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue()).id_to_piece(
            [*range(args.pieces)]
        )
    vocabulary = {piece: index for index, piece in enumerate(dict.fromkeys([*pieces, "<pad>"]))}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    files = (str(folder / name) for name in ("source.spm", "target.spm", "vocab.json"))
    tokenizer = tf.MarianTokenizer(*files, source_lang=args.source_lang, target_lang=args.target_lang)
    tokenizer.save_pretrained(folder)
    return tokenizer


def make_model(tokenizer: Any, args: argparse.Namespace) -> Any:
    """opus-mt's architecture and generation settings, at the size asked for."""
    pad, end = tokenizer.pad_token_id, tokenizer.eos_token_id
    tokens = {"pad_token_id": pad, "eos_token_id": end, "forced_eos_token_id": end, "decoder_start_token_id": pad}
    sizes = {"layers": args.layers, "attention_heads": 8 if args.width >= 256 else 4, "ffn_dim": 4 * args.width}
    config = tf.MarianConfig(
        vocab_size=len(tokenizer),
        d_model=args.width,
        max_position_embeddings=512,
        activation_function="swish",
        scale_embedding=True,
        init_std=(2 * args.width) ** -0.5,  # at the usual 0.02, a narrow model's positions drown its words
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()},
        **tokens,
    )
    model = tf.MarianMTModel(config)
    model.generation_config = tf.GenerationConfig(
        bad_words_ids=[[pad]], max_length=512, num_beams=4, renormalize_logits=True, **tokens
    )
    return model


def train(
    training: list[Pair], tuning: list[Pair], tokenizer: Any, percent: int, folder: Path, args: argparse.Namespace
) -> None:
    """Train on the first `percent` of the pairs. The model with the best BLEU goes to `folder`, with its reward."""
    share = training[: len(training) * percent // 100]
    interval = max(1, round(args.steps * math.sqrt(percent / 100) / EVALUATIONS))  # less data: more epochs, fewer steps
    checkpoints = folder.with_name(f"{folder.name}-checkpoints")
    tf.set_seed(0)
    model = make_model(tokenizer, args)
    evaluation = tuning[: args.evaluation_size]
    trainer = tf.Seq2SeqTrainer(
        model,
        tf.Seq2SeqTrainingArguments(
            str(checkpoints),
            max_steps=interval * EVALUATIONS,
            per_device_train_batch_size=args.train_batch_size,
            per_device_eval_batch_size=50,
            train_sampling_strategy="group_by_length",
            remove_unused_columns=False,  # keeps `length`, which counts both sides
            learning_rate=args.learning_rate,
            lr_scheduler_type="warmup_stable_decay",
            lr_scheduler_kwargs={"num_decay_steps": 2 * interval, "decay_type": "linear"},
            warmup_steps=0.08,
            adam_beta2=0.98,
            label_smoothing_factor=args.label_smoothing,
            bf16=args.bf16,
            eval_strategy="steps",
            eval_steps=interval,
            save_steps=interval,
            logging_steps=interval,
            save_total_limit=2,
            load_best_model_at_end=True,
            metric_for_best_model="bleu",
            predict_with_generate=True,
            generation_max_length=args.max_tokens,
            dataloader_pin_memory=False,
            report_to="none",
        ),
        data_collator=partial(_collate, tf.DataCollatorForSeq2Seq(tokenizer, model)),
        train_dataset=_tokenised(share, tokenizer, args.max_tokens),
        eval_dataset=_tokenised(evaluation, tokenizer, args.max_tokens),
        processing_class=tokenizer,
        compute_metrics=hlr.make_compute_metrics(tokenizer, target_lang=args.target_lang),
        callbacks=[hlr.WordRewardCallback(source_lang=args.source_lang, target_lang=args.target_lang)],
    )
    trainer.train(resume_from_checkpoint=_last_whole_checkpoint(checkpoints))
    trainer.save_model(str(folder))
    trainer.state.save_to_json(str(folder / "trainer_state.json"))  # last: it marks the model as finished


def _tokenised(pairs: list[Pair], tokenizer: Any, max_tokens: int) -> Any:
    sources, references = sides(pairs)
    columns = dict(tokenizer(sources, text_target=references, truncation=True))
    columns["length"] = [len(a) + len(b) for a, b in zip(columns["input_ids"], columns["labels"], strict=True)]
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    return Dataset.from_list([row for row in rows if row["length"] <= max_tokens])


def _collate(collator: Any, rows: list[dict[str, Any]]) -> Any:
    return collator([{name: value for name, value in row.items() if name != "length"} for row in rows])


def _last_whole_checkpoint(folder: Path) -> str | None:
    """A run that was killed while it saved leaves a checkpoint without its last file, the state."""
    whole = [state.parent for state in folder.glob("checkpoint-*/trainer_state.json")]
    return str(max(whole, key=lambda path: int(path.name.rpartition("-")[2]))) if whole else None
