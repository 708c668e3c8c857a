"""Translate for other programs, over LibreTranslate's HTTP API."""

import argparse
import os
import signal
from dataclasses import replace
from importlib.util import find_spec

from hf_lengthreward.core.declarations import options_of
from hf_lengthreward.documents.formats.document import DocumentOptions
from hf_lengthreward.documents.job import BUDGET_OPTIONS
from hf_lengthreward.errors import InputError

from ..serve.settings import KEY_VARIABLE, ServerOptions
from . import options, resources
from .console import launched_ranks

_OF_SERVER, _OF_DOCUMENTS = options_of(ServerOptions), options_of(DocumentOptions)
_LIBRARIES = ("fastapi", "python_multipart", "uvicorn")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "--source-lang and --target-lang take lists with commas, as in --target-lang de,fr,ro."
    options.add_model_arguments(parser)
    for title, declared_options in {"server": _OF_SERVER, "documents": _OF_DOCUMENTS}.items():
        add = parser.add_argument_group(title).add_argument
        for name, declared in declared_options.items():
            options.add_declared_argument(add, name, declared)
    options.add_decoding_arguments(parser)
    parser.set_defaults(encoding=None)


def run(args: argparse.Namespace) -> int:
    if missing := [name for name in _LIBRARIES if not find_spec(name)]:
        raise InputError(f"serve needs the extra hf-lengthreward[serve]: pip install {' '.join(missing)}")
    if launched_ranks() > 1:
        raise InputError("a server is one process: start one for each GPU, with its own --device and --port")
    from ..serve.server import bound_socket, run_server

    settings = ServerOptions(api_key=os.environ.get(KEY_VARIABLE, ""), **options.given(args, *_OF_SERVER))
    documents = options.given(args, *_OF_DOCUMENTS)
    DocumentOptions(**documents)  # checks them now, and not at the first upload
    config = resources.load_config(args)
    with bound_socket(settings) as bound:
        from hf_lengthreward.core.decoders.graphs import only_our_threads

        from ..serve.app import make_app
        from ..serve.service import Service

        given = options.given(args, *options.DECODING_OPTIONS) | resources.read_resources(args, config)
        service = Service.of(*resources.load_model(args), config, **given)
        service = replace(service, call=options.given(args, *BUDGET_OPTIONS), documents=documents)
        only_our_threads.set()  # so CUDA graphs are recorded beside the web server's threads
        service.warm_up()
        signal.signal(signal.SIGTERM, lambda *_: None)  # to be asked to stop is no failure
        run_server(make_app(service, settings), bound)
    return 0
