"""The study `rewards` of `recipes.measure`: what `tune` gains on test sets, what it costs, and what LoRA gains.

Every result is kept in the folder `--work`, so a run that broke off goes on, and test sets share their baselines.
`recipes.domains` makes the sets.
"""

import argparse
import copy
import random
import resource
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

import hf_lengthreward as hlr

from .common import Pair, gain, kept, read_pairs, scores, sides

_ASCII = str.maketrans("’‘‚„“”«»–—‑", '\'\'\'"""""---')
_TIMED_LINES, _ROUNDS = 48, 7
_LORA_BATCH, _LORA_EPOCHS, _LORA_WARM_UP = 16, 3, 12


def rewards(args: argparse.Namespace, translator: hlr.Translator, model: Any, tokenizer: Any) -> None:
    pairs, prefix = read_pairs(args.source, args.reference, args.lines), translator.config.prefix
    work = Path(args.work, Path(args.model).name)
    name = f"{args.source.stem}-{len(pairs)}" + f"-lora-{args.lora}" * bool(args.lora)
    work.mkdir(parents=True, exist_ok=True)

    def adapt() -> dict[str, Any]:
        began, memory = time.process_time(), _peak_megabytes()
        if args.lora:
            with_lora(model, tokenizer, pairs, prefix, args.lora).save_pretrained(work / name)
        else:
            result = hlr.tune(model, tokenizer, *sides(pairs), prefix=prefix, int8=args.int8)
            result.recommended.save_pretrained(work / name)
        cost = {"seconds": time.process_time() - began, "megabytes": _peak_megabytes() - memory}
        return cost | {"table": "" if args.lora else result.table()}

    print("{table}\n{0}: {seconds:.0f} s, {megabytes:.0f} MB more".format(name, **kept(work / f"{name}.json", adapt)))
    default, ending = hlr.Translator(model, tokenizer, prefix=prefix, fast=args.fast), ".fast" * args.fast + ".json"
    if args.lora:
        from peft import PeftModel

        merged = PeftModel.from_pretrained(copy.deepcopy(model), work / name).merge_and_unload()
        adapted = hlr.Translator(merged, tokenizer, prefix=prefix, fast=args.fast)
    else:
        adapted = hlr.Translator(model, tokenizer, work / name, fast=args.fast)
    for source, reference in args.test or ():
        sources, references = sides(read_pairs(source, reference))
        before = kept(work / f"{source.stem}{ending}", lambda: default(sources))  # noqa: B023
        after = kept(work / f"{name}.{source.stem}{ending}", lambda: adapted(sources))  # noqa: B023
        print(f"{source.stem}, {len(sources)} lines")
        compare(references, before, after)
        if args.speed:
            print_speed(model, tokenizer, adapted.config, sources)


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def compare(references: list[str], before: list[str], after: list[str]) -> None:
    old, new = (scores(references, outputs) for outputs in (before, after))
    print(f"  BLEU {old['bleu']:.1f} → {new['bleu']:.1f}: {gain(references, after, before)}")
    print(f"  with ASCII punctuation: {gain(_in_ascii(references), _in_ascii(after), _in_ascii(before))}")
    print(f"  {gain(references, after, before, 'chrf')}; {sum(map(str.__ne__, before, after))} lines change")
    short = (sum(len(a) < 0.7 * len(b) for a, b in zip(texts, references, strict=True)) for texts in (before, after))
    print("  lines under 0.7 of the reference's length: {} → {}".format(*short))


def _in_ascii(texts: list[str]) -> list[str]:
    return [" ".join(text.split()).replace("« ", "«").replace(" »", "»").translate(_ASCII) for text in texts]


def print_speed(model: Any, tokenizer: Any, config: hlr.LengthConfig, sources: list[str]) -> None:
    """The same config with and without its rewards. They take turns, on new lines in each round."""
    for fast in (False, True):
        both = [hlr.Translator(model, tokenizer, config, fast=fast, learned_rewards=on) for on in (False, True)]
        ratios: list[float] = []
        for start in range(0, min(len(sources), (_ROUNDS + 1) * _TIMED_LINES), _TIMED_LINES):
            seconds = [0.0, 0.0]
            for side in (0, 1) if len(ratios) % 2 else (1, 0):
                began = time.process_time()
                both[side](sources[start : start + _TIMED_LINES])
                seconds[side] = time.process_time() - began
            ratios.append(seconds[1] / seconds[0])
        ratios = sorted(ratios[1:] or ratios)  # the first round prepares the weights
        print(f"  fast={fast}: {statistics.median(ratios):.2f} times the time ({ratios[0]:.2f} to {ratios[-1]:.2f})")


def with_lora(model: Any, tokenizer: Any, pairs: Sequence[Pair], prefix: str, rate: float) -> Any:
    """A copy of a T5 model with an adapter of rank 16 on all its layers' products, trained with no dropout."""
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(0)
    shuffler, (sources, references) = random.Random(0), sides(pairs)
    settings = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
    adapter = get_peft_model(copy.deepcopy(model), settings).eval()
    inputs = tokenizer([prefix + source for source in sources]).input_ids
    rows = list(zip(inputs, tokenizer(text_target=references).input_ids, strict=True))
    weights = [weight for weight in adapter.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, rate, weight_decay=0.01, fused=True)
    steps = _LORA_EPOCHS * -(-len(rows) // _LORA_BATCH)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / _LORA_WARM_UP, (steps - step) / max(steps - _LORA_WARM_UP, 1))
    )
    for _ in range(_LORA_EPOCHS):
        rows.sort(key=lambda row: len(row[0]) + len(row[1]) + shuffler.uniform(0, 8))  # so there is little padding
        batches = [rows[start : start + _LORA_BATCH] for start in range(0, len(rows), _LORA_BATCH)]
        shuffler.shuffle(batches)
        for batch in batches:
            columns = zip(zip(*batch, strict=True), (tokenizer.pad_token_id, -100), strict=True)
            ids, labels = (pad_sequence([*map(torch.tensor, column)], True, filler) for column, filler in columns)
            with torch.autocast("cpu", torch.bfloat16):
                mask = ids != tokenizer.pad_token_id
                loss = adapter(input_ids=ids, attention_mask=mask, labels=labels, use_cache=False).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    return adapter
