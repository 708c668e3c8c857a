from dataclasses import replace

import torch

from hf_lengthreward.core import engine
from tests.tiny import EOS, PAD

OPUS_MT = {"bad_words_ids": [[PAD]], "forced_eos_token_id": EOS, "max_length": 24, "renormalize_logits": True}


def transformers_generate(model, **kwargs):
    """Transformers' own result, whether or not the model is enabled."""
    return type(model).generate(model, **kwargs)


def tokens(sequences, prompt=1):
    """Each row's generated tokens, up to and including the end token."""
    rows = [row[prompt:] for row in sequences.tolist()]
    return [tuple(row[: row.index(EOS) + 1] if EOS in row else row) for row in rows]


def sentence(batch, index):
    """One sentence of a batch, without its padding."""
    length = int(batch["attention_mask"][index].sum())
    return {name: tensor[index : index + 1, :length] for name, tensor in batch.items()}


@torch.no_grad()
def teacher_forced(model, inputs, output):
    logits = model(**inputs, decoder_input_ids=torch.tensor([[PAD, *output[:-1]]])).logits[0]
    return logits.log_softmax(-1)[range(len(output)), list(output)].sum().item()


def find_candidates(model, batch, search, *constraints, **settings):
    """The engine's own answer for a padded batch."""
    sources = [tuple(sentence(batch, i)["input_ids"][0].tolist()) for i in range(len(batch["input_ids"]))]
    requests = engine.requests_for(model, sources, search, settings)
    return engine.decode(model, [replace(r, constraints=r.constraints + constraints) for r in requests], search)
