import numpy as np
import pytest
import torch

import hf_lengthreward as hlr
from hf_lengthreward.decoders import NativeDecoder, history, linear, read_network, why_not_native
from tests.models import FAMILIES, PAD, VOCAB, tiny_batch, tiny_model

CUDA = pytest.param("cuda", marks=pytest.mark.gpu)


@torch.no_grad()
def random_walk(model, batch, steps=12, int8=False):
    """Step a native decoder through random reorderings, widths and drops. Yields its and the model's log-probs."""
    random = np.random.default_rng(0)
    batch = {name: tensor.to(model.device) for name, tensor in batch.items()}
    decoder = NativeDecoder(read_network(model, int8=int8), batch["input_ids"], batch["attention_mask"].bool())
    owners, width = np.arange(len(batch["input_ids"])), 1
    ids = np.hstack([np.full((len(owners), 1), PAD), random.integers(4, VOCAB, (len(owners), 2))])
    if model.config.model_type == "m2m_100":
        ids[:, 0] = 5  # its positions skip padding, differently with and without a cache
    for step in range(steps):
        inputs = {name: tensor[owners] for name, tensor in batch.items()}
        logits = model(**inputs, decoder_input_ids=torch.from_numpy(ids).to(model.device)).logits
        yield decoder.step(ids).clone(), logits[:, -1].float().log_softmax(-1)
        count = len(ids) // width
        sentences = random.permutation(count)[: max(1, count - (step % 3 == 2))]
        rows = sentences[:, None] * width + random.integers(0, width, (len(sentences), random.integers(1, 5)))
        decoder.reorder(rows)
        owners, width = owners[rows.ravel()], rows.shape[1]
        ids = np.hstack([ids[rows.ravel()], random.integers(4, VOCAB, (rows.size, 1))])


def largest_error(model, batch, **options):
    return max((ours - theirs).abs().max().item() for ours, theirs in random_walk(model, batch, **options))


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("family", FAMILIES)
def test_log_probs_equal_the_models_through_any_reordering(family, device):
    model = tiny_model(family).to(device)
    assert why_not_native(model) is None
    assert largest_error(model, tiny_batch()) < 2e-4


@pytest.mark.parametrize("family", ["bart", "m2m_100", "t5"])
def test_padding_may_be_on_the_left(family):
    assert largest_error(tiny_model(family), {k: v.flip(1) for k, v in tiny_batch().items()}, steps=3) < 2e-4


@pytest.mark.parametrize("family", ["marian", "flan_t5"])
def test_a_build_without_the_fast_kernels_gets_the_same_result(family, monkeypatch):
    monkeypatch.setattr(linear, "_best_kernel", lambda int8: None)
    monkeypatch.setattr(history, "_sparse_products_work", lambda: False)
    assert largest_error(tiny_model(family), tiny_batch()) < 2e-4


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 0.03), (torch.bfloat16, 0.25)])
@pytest.mark.parametrize("family", ["marian", "flan_t5"])
def test_half_precision_stays_close_and_scores_in_float32(family, dtype, tolerance, device):
    for ours, theirs in random_walk(tiny_model(family).to(device, dtype), tiny_batch(), steps=5):
        assert ours.dtype == torch.float32
        assert (ours - theirs).abs().mean() < tolerance


def test_t5_may_keep_one_layer_in_float32_as_transformers_loads_it():
    model = tiny_model("t5").half()
    for stack in (model.encoder, model.decoder):
        for block in stack.block:
            block.layer[-1].DenseReluDense.wo.float()
    assert largest_error(model, tiny_batch(), steps=3) < 0.2


def test_t5_survives_an_overflow_in_float16():
    model = tiny_model("t5").half()
    model.decoder.block[0].layer[-1].DenseReluDense.wo.weight.data[0] = 30_000
    assert all(ours.isfinite().all() for ours, _ in random_walk(model, tiny_batch(), steps=2))


def test_m2m_100_goes_past_its_table_of_positions():
    assert largest_error(tiny_model("m2m_100", max_position_embeddings=12), tiny_batch(), steps=16) < 2e-4


def test_a_source_past_the_models_positions_is_refused():
    with pytest.raises(hlr.InputError, match="129 tokens is longer than the model's 128 positions"):
        hlr.enable(tiny_model()).generate(torch.full((1, 129), 5), num_beams=2, word_reward=0.5)


@pytest.mark.parametrize("prepare", [linear._fbgemm_int8_kernel, linear._onednn_int8_kernel])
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


@pytest.mark.skipif(not linear._best_kernel(int8=True), reason="this build of torch has no int8 kernels")
def test_an_int8_decoder_is_approximate_but_close():
    for ours, theirs in random_walk(tiny_model("marian"), tiny_batch(), steps=3, int8=True):
        assert 1e-3 < (ours - theirs).abs().mean() < 0.1 * theirs.std()


def test_the_cache_grows_with_the_tree_of_hypotheses_and_not_with_rows_times_steps():
    past = history.History(read_network(tiny_model()).decoder, 100, torch.device("cpu"))
    for _ in range(200):
        past.extend()
        past.reorder(np.arange(100) // 10)
    assert past._capacity < 1000
