"""`python -m hf_lengthreward` and `accelerate launch -m hf_lengthreward`."""

import sys

from .apps.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
