"""What each of two real ranks runs for test_ranks.py. It writes what it saw to FOLDER/RANK.json."""

import json
import sys
from pathlib import Path

from accelerate import Accelerator

from hf_lengthreward import Translator
from tests.tiny import tiny_model, tiny_texts, tiny_tokenizer

TEXTS = ["", *tiny_texts(35)]  # 18 batches, so two rounds, and the last batch is not full
OPTIONS = {"faithful": False, "word_reward": 0.5, "batch_size": 2, "max_new_tokens": 8}


def results(translator):
    return {
        "many": [translation.to_dict() for translation in translator.translate(TEXTS)],
        "one": translator(TEXTS[1:2]),
        "none": translator([]),
        "candidates": repr(translator.candidates(TEXTS[:6]).sentences),
    }


def error_of(call):
    try:
        call()
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def main(folder):
    accelerator, model, batches, steps = Accelerator(cpu=True), tiny_model(), [], []
    rank = accelerator.process_index
    translator = Translator(model, tiny_tokenizer(), accelerator=accelerator, **OPTIONS)
    seen = {"results": results(translator)}

    hook = model.get_encoder().register_forward_hook(lambda *_: batches.append(1))
    translator(TEXTS, on_progress=steps.append)
    hook.remove()
    seen |= {"batches": len(batches), "progress": sum(steps)}

    hook = model.get_encoder().register_forward_hook(lambda *_: 1 / 0 if rank == 1 else None)
    seen["decode_error"] = error_of(lambda: translator(TEXTS))
    hook.remove()
    seen["progress_error"] = error_of(lambda: translator(TEXTS[:5], on_progress=lambda _: 1 / rank))
    seen["input_error"] = error_of(lambda: translator(["w4", None if rank else "w5"]))
    seen["different_texts"] = error_of(lambda: translator(TEXTS[: 3 + rank]))
    seen["afterwards"] = translator(TEXTS[1:2])
    Path(folder, f"{rank}.json").write_text(json.dumps(seen))
    accelerator.wait_for_everyone()
    accelerator.end_training()


if __name__ == "__main__":
    main(sys.argv[1])
