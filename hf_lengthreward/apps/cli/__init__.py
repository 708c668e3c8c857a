"""The command line: one module for each command, with `add_arguments(parser)` and `run(args)`.

These modules import torch only inside `run`, after the files and options have been checked.
"""
