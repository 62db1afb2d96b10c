import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import safetensors.torch
import timm
from huggingface_hub import constants

from tests.helpers import TINY_CONFIG, run, save_text


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """The requests to a hub that hangs up on each, from a user with an empty cache."""
    paths = []

    class HangingUp(BaseHTTPRequestHandler):
        def do_HEAD(self):
            paths.append(self.path)

    with HTTPServer(("127.0.0.1", 0), HangingUp) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield paths
        server.shutdown()


def train(scenes, folder):
    options = ["--cfg-options", "train_cfg.max_iters=1", "model.backbone.pretrained=True"]
    return run("train", TINY_CONFIG, "--data", scenes, "--work-dir", folder / "run", *options)


def test_with_no_network_it_asks_once_and_says_what_to_do(asked, scenes, tmp_path, capsys):
    assert train(scenes, tmp_path) == 2
    error = capsys.readouterr().err
    assert len(asked) == 1 and asked[0] in error and "model.backbone.pretrained=FILE" in error


def test_weights_in_the_cache_need_no_network(asked, scenes, tmp_path):
    network = timm.create_model("test_resnet")
    folder = tmp_path / "hub" / f"models--{network.pretrained_cfg['hf_hub_id'].replace('/', '--')}"
    save_text(folder / "refs" / "main", "0" * 40)
    weights = save_text(folder / "snapshots" / ("0" * 40) / "model.safetensors", "")
    safetensors.torch.save_file(network.state_dict(), weights)
    assert train(scenes, tmp_path) == 0 and not asked
