import numpy as np
import pytest
import torch

from mmfire import Detector
from mmfire.bundled import model_path
from mmfire.data.change_crops import CLEAR, SMOKE, SOMEWHERE, ChangeCrops, read_sequence
from mmfire.data.clips import load_clips
from mmfire.data.synthetic import write_clips
from mmfire.inference.tower import with_appearance
from mmfire.model_file import ModelFile
from mmfire.model_file.storage import as_tensors
from mmfire.models.tower import TowerDetector
from mmfire.training import tower
from tests.helpers import ROOT, SMOKE_CONFIGS, run

QUICK = ["train_cfg.crop=64", "train_cfg.batch_size=8", "data.split.fold=None"]


@pytest.fixture(scope="module")
def slow_clips(tmp_path_factory):
    return write_clips(tmp_path_factory.mktemp("data") / "clips", scenes=2, frames=8, slow=True)


def train(data, folder, *options, flags=()):
    words = "--data", data, "--work-dir", folder, *flags, "--cfg-options", *QUICK, *options
    return run("train", SMOKE_CONFIGS / "tower.py", *words)


def network(model):
    module = TowerDetector(model.card.config["widths"], 0).eval()
    module.load_state_dict(as_tensors({name: model.weights[name] for name in module.state_dict()}))
    return module


def test_crops_are_seeded_and_label_the_cells_that_were_changed(slow_clips):
    sequences = [read_sequence(clip, 960) for clip in load_clips([slow_clips])]
    crops, again = (ChangeCrops(sequences, 64, seed=1) for _ in range(2))
    items = [crops[index] for index in range(60)]
    assert np.array_equal(again[59][0], items[59][0])
    assert all(np.isfinite(inputs).all() for inputs, _ in items)
    assert sum((labels == SOMEWHERE).any() for _, labels in items) >= 5
    pasted = [
        (np.abs(x[8]).reshape(8, 8, 8, 8).mean((1, 3)), y) for x, y in items if (y == SMOKE).any()
    ]
    inside, outside = (
        np.mean([c[y == kind].mean() for c, y in pasted if (y == kind).any()])
        for kind in (SMOKE, CLEAR)
    )
    assert len(pasted) >= 5 and inside > 2 * outside


def test_it_learns_and_its_stored_graph_is_its_network(slow_clips, tmp_path):
    assert train(slow_clips, tmp_path, "train_cfg.steps=40") == 0
    model = ModelFile.load(tmp_path / "model.pth")
    sequences = [read_sequence(clip, 960) for clip in load_clips([slow_clips])]
    inputs, labels = map(
        np.stack, zip(*map(ChangeCrops(sequences, 88, 5).__getitem__, range(60)), strict=True)
    )
    batch = torch.from_numpy(inputs), torch.from_numpy(labels)
    untrained = TowerDetector(model.card.config["widths"], 0).eval()
    before, after = (sum(module(*batch).values()) for module in (untrained, network(model)))
    assert after < 0.9 * before
    logits = network(model)(batch[0]).numpy(force=True)
    exported = Detector(model).predictor.change_network(inputs[0])[0]
    np.testing.assert_allclose(exported, logits[0], atol=1e-3)


def test_a_resumed_run_ends_with_the_same_weights(slow_clips, tmp_path, monkeypatch):
    monkeypatch.setattr(tower, "_STEPS_PER_CHECKPOINT", 2)
    assert train(slow_clips, tmp_path / "whole", "train_cfg.steps=3") == 0
    with monkeypatch.context() as patch:
        patch.setattr(tower, "_as_onnx", lambda _: (_ for _ in ()).throw(OSError("stopped")))
        assert train(slow_clips, tmp_path / "cut", "train_cfg.steps=3") == 2
    assert train(slow_clips, tmp_path / "cut", "train_cfg.steps=4", flags=["--resume"]) == 2
    assert train(slow_clips, tmp_path / "cut", "train_cfg.steps=3", flags=["--resume"]) == 0
    whole, cut = (
        ModelFile.load(tmp_path / name / "model.pth").weights for name in ("whole", "cut")
    )
    assert all(np.array_equal(whole[name], cut[name]) for name in whole)


@pytest.mark.parametrize(("steps", "symptom"), [(1, "the weights are"), (2, "the loss is nan")])
def test_a_run_that_diverges_saves_no_model(slow_clips, tmp_path, capsys, steps, symptom):
    assert train(slow_clips, tmp_path, f"train_cfg.steps={steps}", "train_cfg.lr=1e999") == 2
    assert f"diverged at step {steps}: {symptom}" in capsys.readouterr().err
    assert not (tmp_path / "model.pth").exists()


def test_fine_tuning_starts_from_the_bundled_weights(slow_clips, tmp_path):
    options = "train_cfg.steps=2", "train_cfg.lr=1e-4", "train_cfg.load_from=smoke"
    assert train(slow_clips, tmp_path, *options) == 0
    tuned, start = (ModelFile.load(path) for path in (tmp_path / "model.pth", model_path("smoke")))
    assert 0 < np.abs(tuned.weights["head.1.weight"] - start.weights["head.1.weight"]).max() < 1e-3


def test_video_alone_and_a_misspelt_setting_are_refused(clips, slow_clips, tmp_path, capsys):
    assert train(clips, tmp_path) == 2
    assert "seconds or minutes apart" in capsys.readouterr().err
    assert train(slow_clips, tmp_path, "model.test_cfg.decy=1") == 2
    assert "decy" in capsys.readouterr().err


def test_it_can_carry_another_appearance_model(tmp_path):
    exported = next((ROOT / "tests" / "stored").rglob("*.onnx"))
    with_appearance(ModelFile.load(model_path("smoke")), exported.read_bytes()).save(
        tmp_path / "new.pth"
    )
    appearance = Detector(tmp_path / "new.pth").predictor.appearance
    assert appearance.card == Detector(exported).card
