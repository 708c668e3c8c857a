import threading

import pytest
from huggingface_hub import HfApi, constants, get_session, hf_api, hf_hub_url

from hf_lengthreward.core.config.data import TuningRecord, with_tuning
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.scorers import GNMTScorer, WordRewardScorer

from .server import Hub


@pytest.fixture
def config():
    """The config that length_config_v1.json stores."""
    shared = {"model": "org/model", "revision": "0123abc", "data_fingerprint": "f00d", "sentences": 1000}
    shared["weights"] = "float32:0badc0de"
    scores = {"plain": {"bleu": 20.5, "length_ratio": 0.9}, "tuned": {"bleu": 21.25, "length_ratio": 1.0}}
    narrow = TuningRecord(
        4,
        WordRewardScorer(0.625),
        search_ratio=1.25,
        method="perceptron",
        scores=scores,
        signature="a:1|b:2",
        copy_guard=True,
        **shared,
    )
    wide = TuningRecord(
        64, GNMTScorer(0.75), search_ratio=1.5, method="bleu", beam_style="exhaustive", patience=2.0, **shared
    )
    base = LengthConfig(copy_guard=True, prefix="übersetze: ", source_lang="eng_Latn", target_lang="deu_Latn")
    return with_tuning(with_tuning(base, wide), narrow)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Point the real client at a server of our own, with an empty cache and none of the user's credentials."""
    server = Hub()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(hf_api.api, "endpoint", server.url)  # behind the module's functions, such as file_exists
    monkeypatch.setattr("transformers.utils.hub._hf_api", None)
    send = get_session().send

    def send_to_server(request, **options):
        assert str(request.url).startswith(server.url)
        if server.fault(request.url.path) == "timeout":
            request.extensions["timeout"] = {"read": 0.005}
        return send(request, **options)

    monkeypatch.setattr(get_session(), "send", send_to_server)
    assert HfApi().endpoint == server.url
    assert hf_hub_url("a/b", "c").startswith(server.url)
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def module_cache(tmp_path, monkeypatch):
    """Where Transformers copies a repo's code to."""
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
