import pytest
import torch
from transformers import AutoModelForSeq2SeqLM

import hf_lengthreward as hlr
from hf_lengthreward.core.config.in_force import enabled_config
from tests.tiny import tiny_batch
from tests.tuning.callback.training import marian

from .server import TOKEN

CONFIG = hlr.LengthConfig(hlr.WordRewardScorer(3.0), num_beams=3, search_ratio=2.0, prefix='"""\nraise SystemExit #')
CALL = tiny_batch() | {"max_new_tokens": 20}


pytestmark = pytest.mark.usefixtures("module_cache")


@pytest.fixture(scope="module")
def expected():
    output = hlr.enable(marian()).generate(**CALL, num_beams=3, word_reward=3.0, search_ratio=2.0)
    assert output.tolist() != marian().generate(**CALL, num_beams=3).tolist()
    return output


def test_a_saved_folder_applies_its_config_to_one_call(tmp_path, expected):
    CONFIG.save_pretrained(tmp_path / "tuned")
    route, model = {"custom_generate": str(tmp_path / "tuned"), "trust_remote_code": True}, marian()
    assert torch.equal(model.generate(**CALL, **route), expected)
    assert "generate" not in vars(model)

    other = hlr.LengthConfig(hlr.WordRewardScorer(-3.0), num_beams=3, search_ratio=2.0)
    hlr.enable(model, other)
    assert torch.equal(model.generate(**CALL, **route), expected)
    assert torch.equal(model.generate(**CALL, **route, word_reward=-3.0), model.generate(**CALL))
    assert enabled_config(model) == other


def test_a_pushed_repo_serves_the_route_with_a_revision_and_a_token(hub, expected):
    CONFIG.push_to_hub("me/tuned", private=True, revision="v1", token=TOKEN)
    output = marian().generate(**CALL, custom_generate="me/tuned", trust_remote_code=True, revision="v1", token=TOKEN)
    assert torch.equal(output, expected)


def test_beside_a_model_the_route_takes_over_only_if_its_code_is_trusted(tmp_path, expected):
    marian().save_pretrained(tmp_path / "model")
    CONFIG.save_pretrained(tmp_path / "model", custom_generate=True)
    trusting = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "model", trust_remote_code=True)
    assert torch.equal(
        trusting.generate(CALL["input_ids"], attention_mask=CALL["attention_mask"], max_new_tokens=20), expected
    )
    wary = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "model")
    assert torch.equal(wary.generate(**CALL), marian().generate(**CALL))


def test_the_route_warns_of_another_model(config, tmp_path):
    config.with_options(copy_guard=False).save_pretrained(tmp_path / "tuned")
    model = marian()
    model.config.name_or_path = "org/stranger"
    with pytest.warns(UserWarning, match="tuned on org/model, not on org/stranger"):
        model.generate(**CALL, custom_generate=str(tmp_path / "tuned"), trust_remote_code=True)
