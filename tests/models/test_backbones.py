import pytest
import timm
import torch
from safetensors.torch import save_file

from mmfire.errors import ModelError
from mmfire.models import TimmBackbone


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
def test_weights_load_from_a_classifiers_file(tmp_path, suffix):
    classifier = timm.create_model("test_resnet").eval()
    file = tmp_path / f"weights{suffix}"
    (torch.save if suffix == ".pth" else save_file)(classifier.state_dict(), file)
    backbone = TimmBackbone("test_resnet", pretrained=str(file)).eval()
    backbone.init_weights()
    image = torch.randn(1, 3, 64, 64)
    torch.testing.assert_close(backbone(image)[-1], classifier.forward_features(image))


def test_a_wrong_or_missing_file_is_an_error(tmp_path):
    torch.save({"other.weight": torch.zeros(1)}, tmp_path / "other.pth")
    for name in ("other.pth", "absent.pth"):
        with pytest.raises(ModelError, match=name):
            TimmBackbone("test_resnet", pretrained=str(tmp_path / name)).init_weights()


def test_a_failed_download_is_an_error(monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError("no route")

    monkeypatch.setattr("timm.models._hub.hf_hub_download", offline)
    with pytest.raises(ModelError, match="could not be downloaded"):
        TimmBackbone("test_resnet").init_weights()


def test_frozen_layers_and_statistics_stay_put():
    backbone = TimmBackbone(
        "test_resnet", pretrained=False, frozen_index=1, norm_eval=False
    ).train()
    trained = {name.split(".")[1] for name, w in backbone.named_parameters() if w.requires_grad}
    assert trained == {"layer2", "layer3", "layer4"}
    assert not backbone.network.layer1[0].bn1.training and backbone.network.layer2[0].bn1.training
