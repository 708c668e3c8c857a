import numpy as np
import pytest
import torch

import hf_lengthreward as hlr
from hf_lengthreward.core.decoders import kv_cache, native
from hf_lengthreward.core.decoders.decoder import ModelInput, select_rows
from hf_lengthreward.core.decoders.kv_cache import KVIndex
from hf_lengthreward.core.decoders.native import NativeDecoder, read_network
from hf_lengthreward.core.kernels import linear, simd
from hf_lengthreward.core.kernels import products as kernels
from hf_lengthreward.core.models.families import why_not_native
from tests.core.generate.helpers import sentence, teacher_forced, tokens
from tests.tiny import FAMILIES, PAD, VOCAB, tiny_batch, tiny_model

CUDA = pytest.param("cuda", marks=pytest.mark.gpu)


def started(model, batch, prompts, int8=False, normalize=True, make=None):
    """A native decoder, and its first scores."""
    decoder = make(model) if make else NativeDecoder(model, read_network(model, int8=int8), normalize=normalize)
    rows = [select_rows(batch, slice(i, i + 1)) for i in range(len(prompts))]
    inputs = [
        ModelInput(
            source=(), prompt=tuple(prompt), features=row, model_kwargs={"attention_mask": row["attention_mask"]}
        )
        for prompt, row in zip(prompts.tolist(), rows, strict=True)
    ]
    assert decoder.encode(inputs).tolist() == batch["attention_mask"].sum(1).tolist()
    return decoder, decoder.start(np.arange(len(prompts)))


@torch.no_grad()
def random_walk(model, batch, steps=12, int8=False, make=None):
    """Step a native decoder through random reorderings, widths and drops. Yields its and the model's log-probs."""
    random = np.random.default_rng(0)
    batch = {name: tensor.to(model.device) for name, tensor in batch.items()}
    owners = np.arange(len(batch["input_ids"]))
    ids = np.hstack([np.full((len(owners), 1), PAD), random.integers(4, VOCAB, (len(owners), 2))])
    if model.config.model_type == "m2m_100":
        ids[:, 0] = 5  # its positions skip padding, differently with and without a cache
    decoder, ours = started(model, batch, ids, int8, make=make)
    for step in range(steps):
        inputs = {name: tensor[owners] for name, tensor in batch.items()}
        logits = model(**inputs, decoder_input_ids=torch.from_numpy(ids).to(model.device)).logits
        yield ours.clone(), logits[:, -1].float().log_softmax(-1)
        sentences = random.permutation(np.unique(owners))
        sentences = sentences[: max(1, len(sentences) - (step % 3 == 2))]
        widths = random.integers(1, 5, len(sentences) if step % 2 else 1).repeat(1 if step % 2 else len(sentences))
        rows = np.concatenate(
            [random.choice(np.flatnonzero(owners == s), w) for s, w in zip(sentences, widths, strict=True)]
        )
        owners, ids = owners[rows], np.hstack([ids[rows], random.integers(4, VOCAB, (len(rows), 1))])
        ours = decoder.step(ids[:, -1].copy(), rows)


def largest_error(model, batch, **options):
    return max((ours - theirs).abs().max().item() for ours, theirs in random_walk(model, batch, **options))


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("family", FAMILIES)
def test_log_probs_equal_the_models_through_any_reordering(family, device):
    model = tiny_model(family).to(device)
    assert why_not_native(model) is None
    assert largest_error(model, tiny_batch()) < 2e-4


@pytest.mark.parametrize("family", ["marian", "t5", "umt5"])
def test_torchs_own_kernels_get_the_same_result(family, monkeypatch):
    monkeypatch.setattr(simd, "library", None)
    assert largest_error(tiny_model(family), tiny_batch()) < 2e-4


@pytest.mark.parametrize("family", ["bart", "m2m_100", "t5"])
def test_padding_may_be_on_the_left(family):
    assert largest_error(tiny_model(family), {k: v.flip(1) for k, v in tiny_batch().items()}, steps=3) < 2e-4


@pytest.mark.parametrize("family", ["marian", "t5"])
def test_padding_may_be_in_the_middle(family):
    batch = tiny_batch()
    batch["attention_mask"][:, 1] = 0
    assert largest_error(tiny_model(family), batch, steps=3) < 2e-4


def test_a_long_source_and_a_batch_that_is_encoded_in_parts_get_the_models_scores():
    ids = torch.randint(4, VOCAB, (3, 300), generator=torch.Generator().manual_seed(0))
    batch = {"input_ids": ids, "attention_mask": (torch.arange(300) < torch.tensor([[300], [120], [7]])).long()}
    assert largest_error(tiny_model("t5"), batch, steps=2) < 2e-4
    assert largest_error(tiny_model("t5"), {name: x[:, :100] for name, x in batch.items()}, steps=2) < 2e-4


def test_an_activation_that_c_does_not_know_runs_in_torch():
    assert largest_error(tiny_model("bart", activation_function="mish"), tiny_batch(), steps=3) < 2e-4


@pytest.mark.parametrize(
    "misfit",
    [("fc2", torch.nn.Linear(40, 32)), ("fc1", torch.nn.Linear(32, 96)), ("final_layer_norm", torch.nn.LayerNorm(8))],
)
def test_layers_that_do_not_fit_together_raise_and_never_reach_c(misfit):
    model = tiny_model()
    setattr(model.model.decoder.layers[1], *misfit)
    with pytest.raises(RuntimeError, match=r"inputs|shape"):
        started(model, tiny_batch(2), np.full((2, 1), PAD))


@pytest.mark.parametrize("family", ["marian", "flan_t5"])
def test_a_build_without_the_fast_kernels_gets_the_same_result(family, monkeypatch):
    monkeypatch.setattr(linear, "best_kernel", lambda int8: None)
    monkeypatch.setattr(simd, "library", None)
    monkeypatch.setattr(kv_cache, "_sparse_products_work", lambda: False)
    assert largest_error(tiny_model(family), tiny_batch()) < 2e-4


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("family", "sizes"), [("marian", {}), ("flan_t5", {"d_kv": 8})])  # 8: a GPU's fused kernels
def test_half_precision_errs_no_more_than_the_models_own_and_scores_in_float32(family, sizes, dtype, device):
    models = tiny_model(family, **sizes).to(device, dtype), tiny_model(family, **sizes).to(dtype).to(device).float()
    errors = np.zeros(2)
    for (ours, theirs), (_, exact) in zip(*(random_walk(m, tiny_batch(), steps=5) for m in models), strict=True):
        assert ours.dtype == torch.float32
        errors += [(scores - exact).abs().mean().item() for scores in (ours, theirs)]
    assert errors[0] < 1.5 * errors[1]


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("sentences", [1, 5])  # one has no padding, and so no mask
@pytest.mark.parametrize(("family", "sizes"), [("marian", {}), ("t5", {"d_kv": 8})])
def test_generate_in_float16_scores_its_outputs_as_the_float32_model_does(family, sizes, sentences, device):
    exact, batch = tiny_model(family, **sizes), tiny_batch(sentences)
    half = hlr.enable(tiny_model(family, **sizes).to(device, torch.float16))
    options = {"num_beams": 4, "word_reward": 0.5, "max_new_tokens": 8, "return_dict_in_generate": True}
    output = half.generate(**{name: x.to(device) for name, x in batch.items()}, **options, renormalize_logits=True)
    expected = [teacher_forced(exact, sentence(batch, i), ids) for i, ids in enumerate(tokens(output.sequences))]
    assert output.sequences_log_probs.tolist() == pytest.approx(expected, abs=0.2)


def test_t5_may_keep_one_layer_in_float32_as_transformers_loads_it():
    model = tiny_model("t5").half()
    for stack in (model.encoder, model.decoder):
        for block in stack.block:
            block.layer[-1].DenseReluDense.wo.float()
    assert largest_error(model, tiny_batch(), steps=3) < 0.2


def test_layers_of_two_types_each_get_the_position_bias_in_their_own():
    model = tiny_model("t5").half()
    model.decoder.block[1].layer[0].SelfAttention.float()
    _, scores = started(model, tiny_batch(2), np.full((2, 3), PAD))
    _, expected = started(tiny_model("t5").half(), tiny_batch(2), np.full((2, 3), PAD))
    assert (scores - expected).abs().max() < 0.2


def test_t5_survives_an_overflow_in_float16():
    model = tiny_model("t5").half()
    model.decoder.block[0].layer[-1].DenseReluDense.wo.weight.data[0] = 30_000
    assert all(ours.isfinite().all() for ours, _ in random_walk(model, tiny_batch(), steps=2))


def test_m2m_100_goes_past_its_table_of_positions():
    assert largest_error(tiny_model("m2m_100", max_position_embeddings=12), tiny_batch(), steps=16) < 2e-4


def test_a_source_past_the_models_positions_is_refused():
    with pytest.raises(hlr.InputError, match="129 tokens is longer than the model's 128 positions"):
        hlr.enable(tiny_model()).generate(torch.full((1, 129), 5), num_beams=2, word_reward=0.5)


@pytest.mark.skipif(not kernels.best_of_torch(int8=False), reason="this build of torch has no packed kernel")
@pytest.mark.parametrize("rows", [1, 3, 4, 5, 255, 256, 257, 770])
def test_a_packed_product_is_right_for_any_number_of_rows(rows):
    torch.manual_seed(0)
    weight, bias, x = torch.randn(24, 16), torch.randn(24), torch.randn(rows, 16)
    torch.testing.assert_close(kernels.best_of_torch(int8=False)(weight)(x, bias), x @ weight.T + bias)


def test_kernels_meet_a_bounded_number_of_shapes():
    seen = set()
    kernel = kernels._in_few_shapes(lambda x, bias: seen.add(len(x)) or x)
    assert all(len(kernel(torch.zeros(rows, 1), None)) == rows for rows in range(1, 1200))
    assert len(seen) == 3 + 256 // 4


@pytest.mark.parametrize("normalize", [True, False])
@torch.no_grad()
def test_scores_that_are_computed_in_parts_equal_the_models(normalize, monkeypatch):
    monkeypatch.setattr(simd, "library", None)
    monkeypatch.setattr(native, "_LARGEST_REUSED_BYTES", 0)
    model, batch, start = tiny_model(), tiny_batch(150), torch.full((150, 1), PAD)
    _, ours = started(model, batch, start, normalize=normalize)
    logits = model(**batch, decoder_input_ids=start).logits[:, 0]
    torch.testing.assert_close(ours, logits.log_softmax(-1) if normalize else logits, atol=2e-4, rtol=0)


@pytest.mark.parametrize("prepare", [kernels._fbgemm_int8_kernel, kernels._onednn_int8_kernel])
def test_int8_is_close_and_no_row_depends_on_its_neighbours(prepare):
    try:
        prepare(torch.ones(2, 2))(torch.ones(2, 2), None)
    except (AttributeError, RuntimeError):
        pytest.skip("this build of torch lacks the kernel")
    torch.manual_seed(0)
    weight, bias, x = torch.randn(40, 256), torch.randn(40), torch.randn(5, 256)
    x[0] *= 1000
    x[1], weight[0] = 1, 1  # the largest products that 16-bit sums must hold
    kernel, exact = prepare(weight), x @ weight.T + bias
    assert ((kernel(x, bias) - exact).norm(dim=1) < 0.03 * exact.norm(dim=1)).all()
    torch.testing.assert_close(kernel(x, bias)[1:], kernel(x[1:], bias))


@pytest.mark.skipif(not linear.best_kernel(int8=True), reason="this build of torch has no int8 kernels")
def test_an_int8_decoder_is_approximate_but_close():
    for ours, theirs in random_walk(tiny_model("marian"), tiny_batch(), steps=3, int8=True):
        assert 1e-3 < (ours - theirs).abs().mean() < 0.1 * theirs.std()


@pytest.mark.skipif(not simd.library, reason="needs our kernels")
@torch.no_grad()
def test_in_int8_the_best_tokens_have_their_float32_logits():
    model, x = tiny_model("marian"), torch.randn(9, 32)
    exact = model.lm_head(x) + model.final_logits_bias
    errors = (native.OutputLayer(read_network(model, int8=True), normalize=False)(x) - exact).abs()
    assert errors.gather(1, exact.topk(8).indices).max() < 1e-4 and errors.median() > 1e-2


def test_the_cache_grows_with_the_tree_of_hypotheses_and_not_with_rows_times_steps():
    past = KVIndex(100)
    for _ in range(200):
        past.extend()
        past.reorder(np.arange(100) // 10)
    assert past.capacity < 1000
