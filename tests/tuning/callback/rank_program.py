"""Run by each of two ranks: train without the callback, then with it, and report what this rank saw."""

import json
import os
import sys
from pathlib import Path

import torch
from transformers import GenerationConfig, TrainerCallback

import hf_lengthreward as hlr
from hf_lengthreward.core.config.in_force import enabled_config

from .multilingual import train_and_predict
from .training import KEEP, REFERENCES, SOURCES, logged, make_trainer


def main(folder):
    plain = make_trainer(folder / "plain", [], ddp_backend="gloo", save_strategy="no")
    plain.train()
    writes, save = [], GenerationConfig.save_pretrained
    GenerationConfig.save_pretrained = lambda *args, **kwargs: (writes.append(1), save(*args, **kwargs))
    rank = plain.args.process_index
    # The second rank's own data is different, and shorter than the number of ranks.
    data = (SOURCES[:1], REFERENCES[:1]) if rank else (SOURCES, REFERENCES)
    callback = hlr.WordRewardCallback(*data, batch_size=2, **KEEP)
    trainer = make_trainer(folder / "tuned", [callback], ddp_backend="gloo")
    trainer.train()
    weights = zip(plain.model.parameters(), trainer.model.parameters(), strict=True)
    report = {
        "ranks": trainer.args.world_size,
        "same_weights": all(torch.equal(*pair) for pair in weights),
        "rewards": list(logged(trainer).values()),
        "writes": len(writes),
    }
    callback = hlr.WordRewardCallback(*data, **KEEP)

    class NoteRestored(TrainerCallback):  # at the start, since the Trainer takes a step past the end of a finished run
        def on_train_begin(self, args, state, control, model, **kwargs):
            report["restored"] = enabled_config(model).word_reward

    resumed = make_trainer(folder / "tuned", [callback, NoteRestored()], ddp_backend="gloo")
    resumed._load_optimizer_and_scheduler = lambda _: None  # Transformers 5.17 cannot load these on CPU ranks
    resumed.train(resume_from_checkpoint=True)
    report["multilingual"] = train_and_predict(folder / "lora", folder / "base", ddp_backend="gloo")
    parts = {name.split(".")[1] for name in sys.modules if name.startswith("hf_lengthreward.")}
    report["needless_imports"] = sorted(parts & {"documents", "apps"})
    (folder / f"rank-{rank}.json").write_text(json.dumps(report))
    torch.distributed.barrier()
    os._exit(0)  # torch now and then deadlocks while it frees a DDP model's Gloo group


if __name__ == "__main__":
    main(Path(sys.argv[1]))
