"""Fine-tune a translation model, and tune its word reward along the way.

    python recipes/finetune.py --model google-t5/t5-small --prefix "translate English to German: " \\
        --train train.en train.de --dev dev.en dev.de --output runs/finetuned

Put `accelerate launch` in the place of `python` for several GPUs. The same command goes on from the last checkpoint.
Other options are those of Seq2SeqTrainingArguments, such as --bf16 or --num_train_epochs 1.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import transformers as tf
from datasets import Dataset
from transformers.trainer_utils import get_last_checkpoint

import hf_lengthreward as hlr
from hf_lengthreward.text.readers.pairs import Pairs, read_parallel
from hf_lengthreward.text.tokenizer.codes import resolve_codes


def parse_arguments(argv: Sequence[str] | None) -> tuple[argparse.Namespace, Any]:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--model", required=True, help="a Hub id or a folder")
    parser.add_argument("--train", nargs=2, required=True, metavar=("SOURCE", "REFERENCE"))
    parser.add_argument("--dev", nargs=2, required=True, metavar=("SOURCE", "REFERENCE"))
    parser.add_argument("--output", required=True, help="the folder for the checkpoints and the final model")
    parser.add_argument("--prefix", default="", help="goes before each source")
    parser.add_argument("--source-lang", help="for mBART, M2M100 and NLLB")
    parser.add_argument("--target-lang", help="for those, and for multilingual opus-mt")
    parser.add_argument("--num-beams", type=int, default=4)
    parser.add_argument("--max-tokens", type=int, default=256, help="longer sentences are left out of training")
    parser.add_argument("--lora", type=int, metavar="RANK", help="train a LoRA adapter (needs peft)")
    args, rest = parser.parse_known_args(argv)
    trainer_parser = tf.HfArgumentParser(tf.Seq2SeqTrainingArguments)
    trainer_parser.set_defaults(
        output_dir=args.output,
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=2,
        load_best_model_at_end=True,
        metric_for_best_model="bleu",
        predict_with_generate=True,
        generation_num_beams=args.num_beams,
        generation_max_length=args.max_tokens,
    )
    return args, trainer_parser.parse_args_into_dataclasses(rest)[0]


def read_pairs(paths: Sequence[str]) -> Pairs:
    sources, references = read_parallel(paths)
    pairs = Pairs(sources, [references])
    return pairs.subset(pairs.filled())


def set_languages(model: Any, tokenizer: Any, args: argparse.Namespace) -> str:
    """Tell a multilingual model and its tokenizer the languages, and return what each source must begin with."""
    config = hlr.LengthConfig(prefix=args.prefix, source_lang=args.source_lang, target_lang=args.target_lang)
    languages = resolve_codes(config, tokenizer, model.generation_config)
    if languages.token_ids:
        tokenizer.src_lang, tokenizer.tgt_lang = languages.source, languages.target
        model.generation_config.update(**languages.generate_kwargs)
    return f"{languages.tag} {args.prefix}" if not args.prefix.startswith(languages.tag) else args.prefix


def tokenised(pairs: Pairs, tokenizer: Any, prefix: str, max_tokens: int) -> Any:
    """A cut-off reference would teach the model to stop early, so long pairs are left out instead."""
    rows = Dataset.from_dict({"source": pairs.sources, "reference": pairs.references[0]}).map(
        lambda batch: tokenizer([prefix + text for text in batch["source"]], text_target=batch["reference"]),
        batched=True,
        remove_columns=["source", "reference"],
    )
    kept = rows.filter(lambda row: max(len(row["input_ids"]), len(row["labels"])) <= max_tokens)
    if len(kept) < len(rows):
        print(f"left out {len(rows) - len(kept):,} of {len(rows):,} pairs that are longer than --max-tokens")
    return kept


def main(argv: Sequence[str] | None = None) -> None:
    args, training_arguments = parse_arguments(argv)
    training, dev = read_pairs(args.train), read_pairs(args.dev)
    tf.set_seed(training_arguments.seed)
    model, tokenizer = hlr.load_model(args.model, device="cpu", dtype="float32")  # the Trainer places it
    start = set_languages(model, tokenizer, args)
    if args.lora:
        from peft import LoraConfig, get_peft_model

        model = get_peft_model(model, LoraConfig(task_type="SEQ_2_SEQ_LM", r=args.lora, target_modules="all-linear"))
    languages = {"source_lang": args.source_lang, "target_lang": args.target_lang}
    callback = hlr.WordRewardCallback(dev.sources, dev.references, max_pairs=1000, prefix=args.prefix, **languages)
    trainer = tf.Seq2SeqTrainer(
        model,
        training_arguments,
        data_collator=tf.DataCollatorForSeq2Seq(tokenizer, model),
        train_dataset=tokenised(training, tokenizer, start, args.max_tokens),
        eval_dataset=tokenised(dev, tokenizer, start, args.max_tokens),
        processing_class=tokenizer,
        compute_metrics=hlr.make_compute_metrics(tokenizer, target_lang=args.target_lang),
        callbacks=[callback],
    )
    trainer.train(resume_from_checkpoint=training_arguments.resume_from_checkpoint or get_last_checkpoint(args.output))
    trainer.save_model()


if __name__ == "__main__":
    try:
        main()
    except hlr.InputError as error:
        raise SystemExit(f"error: {error}") from None
