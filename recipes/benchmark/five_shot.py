"""Time beam search on a language model that translates after five examples: ours and Transformers'.

    python -m recipes.benchmark.five_shot --source news.en --reference news.de

The examples are the first five pairs, and the sentences come from the lines after the first 1,000.
"""

import argparse
from collections.abc import Sequence
from functools import partial
from typing import Any

import transformers as tf

import hf_lengthreward as hlr
from hf_lengthreward.text.readers.lines import read_lines

from .turns import System, compare

SHOTS, FIRST_TEST_LINE = 5, 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", required=True, help="NTREX's English file")
    parser.add_argument("--reference", required=True, help="its German translation")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--num-beams", type=int, default=8)
    parser.add_argument("--sentences", type=int, default=8)
    parser.add_argument("--skip", type=int, default=0, help="test lines to pass over")
    parser.add_argument("--their-batch-sizes", type=int, nargs="+", default=[1, 4], help="those of Transformers")
    parser.add_argument("--generic", action="store_true", help="also time our generic decoder")
    args = parser.parse_args()
    sources, references = read_lines(args.source), read_lines(args.reference)
    examples = "".join(f"English: {sources[i]}\nGerman: {references[i]}\n\n" for i in range(SHOTS))
    texts = sources[FIRST_TEST_LINE + args.skip :][: args.sentences]
    prompts = [f"{examples}English: {text}\nGerman:" for text in texts]
    tokenizer = tf.AutoTokenizer.from_pretrained(args.model, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token

    def system(model: Any, **options: Any) -> System:
        return partial(_generate, model, tokenizer, options | {"num_beams": args.num_beams})

    load = partial(tf.AutoModelForCausalLM.from_pretrained, args.model, dtype="float32")
    plain, ours = load(), hlr.enable(load())
    systems = {
        **{f"transformers ({size})": (system(plain), size) for size in args.their_batch_sizes},
        "ours, one at a time": (system(ours), 1),
        "ours": (system(ours), len(prompts)),
        "ours, int8": (system(ours, int8=True), len(prompts)),
    }
    if args.generic:
        hooked = hlr.enable(load())
        hooked.register_forward_hook(lambda *_: None)  # a native decoder would not call it
        systems["ours, generic decoder"] = system(hooked), len(prompts)
    print(f"Prompts of {sum(map(len, tokenizer(prompts).input_ids)) / len(prompts):.0f} tokens on average.\n")
    compare(systems, prompts, 64)


def _generate(model: Any, tokenizer: Any, options: dict, prompts: Sequence[str], most_tokens: int) -> list[list[int]]:
    inputs = tokenizer(list(prompts), padding=True, return_tensors="pt")
    ends = [tokenizer.eos_token_id, tokenizer("\n").input_ids[-1]]
    stopping = {"eos_token_id": ends, "pad_token_id": ends[0], "max_new_tokens": most_tokens, "early_stopping": True}
    rows = model.generate(**inputs, **stopping, **options)[:, inputs.input_ids.shape[1] :].tolist()
    return [[token for token in row if token not in ends] for row in rows]


if __name__ == "__main__":
    main()
