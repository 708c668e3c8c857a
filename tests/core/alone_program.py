"""Uses all of `core` where only torch, Transformers and what they require can be imported."""

import sys
import warnings
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def required(name, found):
    if (name := canonicalize_name(name)) not in found:
        found.add(name)
        for each in map(Requirement, metadata.requires(name) or ()):
            if each.marker is None or each.marker.evaluate({"extra": ""}):
                required(each.name, found)
    return found


allowed = required("torch", required("transformers", {"hf-lengthreward"}))
for module, owners in metadata.packages_distributions().items():
    if module not in ("hf_lengthreward", "tests", *sys.stdlib_module_names) and not allowed & {
        *map(canonicalize_name, owners)
    }:
        sys.modules[module] = None  # import fails, and find_spec finds nothing
assert all(sys.modules[name] is None for name in ("accelerate", "babel", "cffi", "datasets", "xopen"))

import hf_lengthreward as hlr  # noqa: E402
from tests.tiny import tiny_batch, tiny_model, tiny_tokenizer  # noqa: E402

folder, config = sys.argv[1], hlr.LengthConfig(hlr.WordRewardScorer(3.0), 3)
tiny_model("t5").save_pretrained(f"{folder}/model")
tiny_tokenizer().save_pretrained(f"{folder}/model")
config.save_pretrained(f"{folder}/config")
assert hlr.LengthConfig.from_pretrained(f"{folder}/config") == config
assert hlr.load_model(f"{folder}/model")[0].config.model_type == "t5"

model, call = tiny_model("t5"), tiny_batch(4) | {"num_beams": 3, "max_new_tokens": 30}
plain, processed = model.generate(**call), model.generate(**call, **hlr.word_reward_kwargs(0.0))
assert processed.equal(model.generate(**call, length_penalty=0.0, early_stopping=True))
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    rewarded = model.generate(**call, custom_generate=hlr.beam_search, word_reward=3.0)
assert any("pip install cffi" in str(each.message) for each in caught)
assert hlr.enable(model).generate(**call).equal(plain)
assert hlr.enable(model, f"{folder}/config").generate(**call).equal(rewarded)
assert not rewarded.equal(plain)
assert len(model.generate(**call, copy_guard=True, fast=True)) == 4

parts = {name.split(".")[1] for name in sys.modules if name.startswith("hf_lengthreward.")}
assert parts == {"core", "errors"}, parts
