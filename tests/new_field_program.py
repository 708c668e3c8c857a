"""Runs on a copy of the package whose `Search` has one more field, `spice`, and prints where it arrives."""

import json
import tempfile
from pathlib import Path

import transformers as tf

import hf_lengthreward as hlr
from hf_lengthreward.apps.cli.main import build_parser, main
from hf_lengthreward.core import engine
from tests.option_table import option_table
from tests.tiny import tiny_batch, tiny_texts, tiny_tokenizer
from tests.tuning.callback.training import marian, tokenised

seen, found, decode = [], {}, engine.decode
engine.decode = lambda model, requests, search, **more: (
    seen.append(search.spice) or decode(model, requests, search, **more)
)


def arrives(name, call):
    seen.clear()
    result = call()
    found[name] = max(seen)
    return result


model, tokenizer, texts, short = marian(), tiny_tokenizer(), tiny_texts(4), {"num_beams": 2, "max_new_tokens": 3}
folder = Path(tempfile.mkdtemp(dir="."))
model.save_pretrained(folder / "model")
tokenizer.save_pretrained(folder / "model")
(folder / "texts").write_text("\n".join(texts))

arrives("beam_search", lambda: model.generate(**tiny_batch(2), **short, custom_generate=hlr.beam_search, spice=1))
arrives("generate", lambda: hlr.enable(marian()).generate(**tiny_batch(2), **short, spice=2))
arrives("Translator", lambda: hlr.Translator(model, tokenizer, **short, spice=3)(texts))
result = arrives("tune", lambda: hlr.tune(model, tokenizer, texts, texts, **short, spice=4, progress=False))
result.config.save_pretrained(folder / "config")
arrives("a saved config", lambda: hlr.Translator(model, tokenizer, folder / "config", **short)(texts))

arguments = tf.Seq2SeqTrainingArguments(folder / "run", max_steps=1, use_cpu=True, report_to=[], save_strategy="no")
callback = hlr.WordRewardCallback(texts, texts, **short, spice=5)
collator = tf.DataCollatorForSeq2Seq(tokenizer)
trainer = tf.Seq2SeqTrainer(
    marian(), arguments, collator, tokenised(texts, texts), processing_class=tokenizer, callbacks=[callback]
)
arrives("the callback", trainer.train)

common = f"--model {folder}/model --num-beams 2 --max-new-tokens 3 --quiet --spice 6"
pairs = f"--source {folder}/texts --reference {folder}/texts"
for command in (
    f"translate --input {folder}/texts",
    f"evaluate {pairs}",
    f"tune {pairs}",
    f"report {pairs} --output {folder}/r",
):
    arrives(command.split()[0] + " command", lambda command=command: main(f"{command} {common}".split()))

found["help"] = "how hot it is" in build_parser()._subparsers._group_actions[0].choices["translate"].format_help()
found["the manual"] = "how hot it is" in option_table()
kept = f"tune {pairs} {common} --candidate-file {folder}/candidates"
found["resuming"] = [main(f"{kept} {more}".split()) for more in ("", "--resume --spice 7", "--resume")]
Path("found.json").write_text(json.dumps(found))
