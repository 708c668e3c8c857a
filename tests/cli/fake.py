"""The command line with a stand-in for the model, for tests of processes and signals that need not wait for torch.

An output is its source in capitals, then the size of its chunk, so that other chunks give another file. A source that
starts with "!" is flagged. The run stands still at the line that WAIT_AT names.
"""

import os
import signal
import sys
import time
from types import SimpleNamespace

from hf_lengthreward.cli import loading, streaming
from hf_lengthreward.cli.main import main
from hf_lengthreward.config import LengthConfig
from hf_lengthreward.options import Search


class Summary(list):
    from_dict = classmethod(lambda cls, stored: cls(stored))

    def add(self, number, translation):
        self.extend([number] * len(translation.flags))

    def to_dict(self):
        return list(self)

    def lines(self):
        return [f"flagged: {self}"]


def translate(texts, line_numbers, on_progress):
    if int(os.environ.get("WAIT_AT", 0)) in line_numbers:
        print("waiting", file=sys.stderr, flush=True)
        time.sleep(300)
    on_progress(len(texts))
    return [SimpleNamespace(text=f"{text.upper()} {len(texts)}", flags=["odd"] * (text[:1] == "!")) for text in texts]


def load_translator(args, config, accelerator):
    config = LengthConfig().with_options(num_beams=args.num_beams, word_reward=args.word_reward)
    model = SimpleNamespace(name=args.model, device=SimpleNamespace(type="cpu"))
    return SimpleNamespace(translate=translate, config=config, search=Search(), model=model, glossary=None), None


IDENTITY = {"weights_identity": lambda model: model.name, "settings_identity": lambda model, tokenizer: {}}


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts with it ignored
    if limit := os.environ.get("DISK_BYTES"):
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit), int(limit)))
    sys.modules["hf_lengthreward.text"] = SimpleNamespace(FlagSummary=Summary, **IDENTITY)
    loading.load_translator = load_translator
    streaming.batch_size = lambda args, translator: 4
    sys.exit(main())
