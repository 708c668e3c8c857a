"""Each private name of Transformers that the package uses still means what we take it to mean."""

import ast
import inspect
from pathlib import Path

import pytest
import torch
import transformers as tf

from hf_lengthreward.core import internals
from tests.tiny import EOS, PAD, VOCAB, tiny_batch, tiny_model, tiny_tokenizer
from tests.tiny_causal import tiny_causal


@pytest.fixture(scope="module")
def model():
    return tiny_model("t5")


@pytest.mark.parametrize(("pad", "padding"), [(PAD, EOS), (7, 7)])
def test_a_prepared_config_has_its_start_token_and_the_padding_of_beam_search(model, pad, padding):
    settings = {"pad_token_id": pad, "num_beams": 2, "max_new_tokens": 20, "length_penalty": 0.0}
    config = internals.prepare_generation_config(model, **settings)
    assert (internals.start_tokens(config), internals.output_padding(config)) == ((PAD,), padding)
    rows = [row for row in model.generate(**tiny_batch(), **settings).tolist() if EOS in row[:-1]]
    assert {row[-1] for row in rows} == {padding}


def test_a_prepared_config_gives_its_processors_and_criteria(model):
    config = internals.prepare_generation_config(model, no_repeat_ngram_size=2, max_length=9)
    processors = internals.logits_processors(model, config, torch.tensor([[5, EOS]]))
    assert [type(each) for each in processors] == [tf.NoRepeatNGramLogitsProcessor]
    assert {type(each) for each in internals.stopping_criteria(model, config)} == {
        tf.MaxLengthCriteria,
        tf.EosTokenCriteria,
    }


def test_a_prefix_processor_gives_up_its_function():
    assert internals.allowed_tokens_function(tf.PrefixConstrainedLogitsProcessor(max, 2)) is max


@pytest.mark.parametrize("num_beams", [1, 3])
def test_the_own_loop_finishes_a_prepared_call_as_generate_does(model, num_beams):
    def loop(model, input_ids, logits_processor, stopping_criteria, generation_config, **kwargs):
        return internals.own_loop(model, num_beams)(
            input_ids, logits_processor, stopping_criteria, generation_config, **kwargs
        )

    call = tiny_batch(2) | {"num_beams": num_beams, "max_new_tokens": 5}
    assert model.generate(**call, custom_generate=loop).equal(model.generate(**call))


def test_a_postponed_encoder_hands_its_arguments_to_the_loop():
    model, batch = tiny_model("t5"), tiny_batch(2)
    stand_in = internals.PostponedEncoder(model.get_encoder())
    model.get_encoder, model.hf_device_map = lambda modality=None: stand_in, {"": "cpu"}
    found = model.generate(**batch, max_new_tokens=2, custom_generate=lambda *_, **kwargs: kwargs["encoder_outputs"])
    assert isinstance(found, internals.EncoderArguments) and found["input_ids"].equal(batch["input_ids"])


def test_the_next_steps_arguments_hold_the_cache(model):
    outputs = model(**tiny_batch(1), decoder_input_ids=torch.tensor([[PAD]]), use_cache=True)
    kwargs = internals.next_model_kwargs(model, outputs, {"use_cache": True})
    assert [each.get_seq_length() for each in kwargs.values() if isinstance(each, tf.Cache)] == [1]


def test_only_a_class_that_changes_generate_has_a_loop_of_its_own(model):
    assert not internals.has_own_loop(model)
    assert internals.has_own_loop(object.__new__(tf.MusicgenForCausalLM))


def test_only_a_model_with_a_cache_of_its_own_form_reorders_it(model):
    assert internals.own_cache_reordering(model) is None
    assert internals.own_cache_reordering(tf.XLNetLMHeadModel) is not None
    assert internals.has_dynamic_cache(tiny_causal()) and not internals.has_dynamic_cache(tf.XLNetLMHeadModel)


@pytest.mark.parametrize("name", ["eager", "sdpa"])
def test_the_attention_implementation_is_the_one_asked_for(name):
    assert internals.attention_implementation(tiny_model(attn_implementation=name)) == name


def test_the_hooks_that_capture_outputs_are_told_from_a_users():
    model = tiny_model()
    model(**tiny_batch(1), decoder_input_ids=torch.tensor([[PAD]]), output_hidden_states=True)
    hooks = [hook for module in model.modules() for hook in module._forward_hooks.values()]
    assert hooks and all(map(internals.only_captures_outputs, hooks))
    assert not internals.only_captures_outputs(lambda *_: None)


@pytest.mark.parametrize("family", ["t5", "umt5"])
@pytest.mark.parametrize("side", ["encoder", "decoder"])
def test_position_buckets_give_the_models_own_bias(family, side):
    attention = getattr(tiny_model(family), side).block[0].layer[0].SelfAttention
    buckets = internals.t5_position_buckets(attention, torch.arange(40) - 20)
    assert attention.relative_attention_bias(buckets).T.equal(attention.compute_bias(40, 40)[0, :, 20])


def test_whisper_is_known_by_its_class(model):
    whisper = object.__new__(tf.WhisperForConditionalGeneration)
    vars(whisper)["config"] = tf.WhisperConfig()
    assert internals.is_whisper(whisper) and not internals.is_whisper(model)


def test_a_module_under_fsdp_is_sharded(model):
    managed = torch.nn.Linear(1, 1)
    managed._is_fsdp_managed_module = True
    assert internals.is_sharded(managed) and not internals.is_sharded(model)


def test_a_logits_processor_finds_the_config_of_the_running_loop(model):
    seen = []

    def processor(ids, scores):
        seen.append(internals.running_generation_config().num_beams)
        return scores

    model.generate(**tiny_batch(1), num_beams=3, max_new_tokens=1, logits_processor=[processor])
    assert seen == [3] and internals.running_generation_config() is None


def test_a_running_trainer_shows_the_checkpoint_that_it_resumes():
    class Probe(tf.Trainer):
        def train(self, resume_from_checkpoint=None):
            return [variables["resume_from_checkpoint"] for variables in list(internals.trainer_frames())]

    assert object.__new__(Probe).train("folder") == ["folder"]
    assert "resume_from_checkpoint" in inspect.signature(tf.Trainer.train).parameters


@pytest.mark.parametrize("from_model_config", [True, False])
def test_a_key_of_ours_survives_loading_only_with_the_flag_off(from_model_config):
    loaded = tf.GenerationConfig.from_dict({internals.FROM_MODEL_CONFIG: from_model_config, "ours": VOCAB})
    assert hasattr(loaded, "ours") != from_model_config


def test_a_commit_hash_is_never_saved_with_a_config():
    config = tf.T5Config()
    setattr(config, internals.COMMIT_HASH, "abc")
    assert internals.COMMIT_HASH not in config.to_dict()


@pytest.mark.parametrize("size", [None, 3])
def test_a_pipeline_keeps_its_batch_size(size):
    made = tf.pipeline("feature-extraction", tiny_model("t5"), tokenizer=tiny_tokenizer(), batch_size=size)
    assert internals.pipeline_batch_size(made) == size


def test_no_other_module_of_core_uses_these_names():
    def private_names(path):
        nodes = ast.walk(ast.parse(path.read_bytes()))
        names = (getattr(node, "attr", getattr(node, "value", None)) for node in nodes)
        return {name for name in names if isinstance(name, str) and name[:1] == "_" and name[:2] != "__"}

    home = Path(internals.__file__)
    others = set().union(*(private_names(path) for path in home.parent.rglob("*.py") if path != home))
    assert not others & private_names(home)
