"""The command line with a stand-in for the model, for tests of processes and signals that need not wait for torch.

An output is its source in capitals, then the size of its chunk, so that other chunks give another file. A source that
starts with "!" is flagged. The run stands still at the line that WAIT_AT names.
"""

import os
import signal
import sys
import time
from types import SimpleNamespace

from hf_lengthreward.apps.cli import resources
from hf_lengthreward.apps.cli.main import main
from hf_lengthreward.text.translation import Translation


def translate(texts, line_numbers, on_progress):
    if int(os.environ.get("WAIT_AT", 0)) in line_numbers:
        print("waiting", file=sys.stderr, flush=True)
        time.sleep(300)
    on_progress(len(texts))
    return [Translation(f"{text.upper()} {len(texts)}", 0, 0, ("copy",) * (text[:1] == "!")) for text in texts]


def load_translator(args, config, accelerator):
    identity = {"weights": args.model, "scorer": args.word_reward}
    return SimpleNamespace(translate=translate, batch_size=4, identity=lambda: identity), None


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts with it ignored
    if limit := os.environ.get("DISK_BYTES"):
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit), int(limit)))
    resources.load_translator = load_translator
    sys.exit(main())
