"""Uses a Translator on two threads of torch, forks while another thread holds its locks, and uses it in the child."""

import os
import signal
import sys
import threading

import torch
from datasets.fingerprint import Hasher

import hf_lengthreward as hlr
from tests.tiny import tiny_model, tiny_texts, tiny_tokenizer

torch.set_num_threads(2)
translator, texts = hlr.Translator(tiny_model("t5", d_model=256), tiny_tokenizer(), max_new_tokens=4), tiny_texts(64)
unused = Hasher.hash(translator)
expected = translator(texts)
translator(["Öl? ¾"], faithful=True)
print(unused, Hasher.hash(translator), flush=True)

busy, forked = threading.Event(), threading.Event()
threading.Thread(target=lambda: translator(texts, on_progress=lambda _: (busy.set(), forked.wait()))).start()
busy.wait()
if not os.fork():
    signal.alarm(60)
    os._exit(translator(texts) != expected)
forked.set()
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
