"""One rank that runs several commands, to pay for the start of torch once. In the last, rank 1 fails by itself."""

import os
import sys

from accelerate import Accelerator

from hf_lengthreward.apps.cli import resources
from hf_lengthreward.apps.cli.main import main

if __name__ == "__main__":
    model, *commands, last = sys.argv[1:]
    Accelerator.end_training = lambda self: None  # keep the ranks connected
    for command in commands:
        main([*command.split(), "--model", model])
    if os.environ["RANK"] == "1":
        resources.load_model = lambda *_: 1 / 0
    main([*last.split(), "--model", model])
