import os
from collections import Counter

import numpy as np
import pytest
import torch

from mmfire import Detector
from mmfire.data.synthetic import draw_scene
from mmfire.errors import ModelError
from mmfire.model_file.storage import read_archive


class Payload:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.mkdir, (str(self.marker),)


def edited(model_path, tmp_path, edit):
    content = torch.load(model_path, weights_only=True)
    edit(content)
    torch.save(content, tmp_path / "edited.pth")
    return tmp_path / "edited.pth"


def test_pickled_objects_do_not_run(model_path, tmp_path):
    file = edited(model_path, tmp_path, lambda content: content.update(x=Payload(tmp_path / "ran")))
    with pytest.raises(ModelError, match="Python objects"):
        Detector(file)
    assert not (tmp_path / "ran").exists()


def test_stored_config_text_does_not_run(model_path, tmp_path):
    text = f"import os; os.mkdir({str(tmp_path / 'ran')!r})"
    Detector(edited(model_path, tmp_path, lambda content: content["meta"].update(cfg=text)))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("backbone", {"type": "os.mkdir", "path": "ran"}, "not registered"),
        ("backbone", {"type": os.mkdir.__name__}, "not registered"),
        ("backbone", {"type": "PAM", "_scope_": "elsewhere"}, "may not hold"),
        ("backbone", [["type", "os.mkdir"]], "hides a type"),
        ("backbone", {"type": "TimmBackbone", "name": "local-dir:."}, "no network"),
        ("test_cfg", {"rcnn": {"nms": {"type": "__import__('os').mkdir('ran')"}}}, "kind of nms"),
        ("type", "KnowledgeDistillationSingleStageDetector", "loads other files"),
    ],
)
def test_a_config_can_name_only_network_parts(
    model_path, tmp_path, monkeypatch, key, value, message
):
    monkeypatch.chdir(tmp_path)
    file = edited(
        model_path, tmp_path, lambda content: content["card"]["config"].update({key: value})
    )
    with pytest.raises(ModelError, match=message):
        Detector(file)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda content: content.update(version=99), "version 99"),
        (lambda content: content.pop("format"), "not a model that mmfire wrote"),
        (lambda content: content["card"].pop("classes"), "damaged"),
        (lambda content: content["state_dict"].popitem(), "do not fit"),
        (
            lambda content: content["state_dict"]["rpn_head.rpn_cls.bias"].fill_(torch.nan),
            "not numbers",
        ),
    ],
)
def test_a_faulty_file_is_explained(model_path, tmp_path, edit, message):
    with pytest.raises(ModelError, match=message):
        Detector(edited(model_path, tmp_path, edit))


def test_a_file_of_version_1_finds_the_same(model_path, detector, tmp_path):
    def as_version_1(content):
        content["version"] = 1
        for key in ("scales", "thresholds", "possible_thresholds"):
            del content["card"][key]

    old = Detector(edited(model_path, tmp_path, as_version_1), runtime="torch", precision="fp32")
    pixels = draw_scene((384, 256), 2, np.random.default_rng(5))[0]
    assert (
        len(old(pixels))
        and old(pixels).to_json()
        == Detector(model_path, runtime="torch", precision="fp32", search="shrink")(
            pixels
        ).to_json()
    )
    assert old.card.training == detector.card.training


def test_the_archive_reader_reads_what_torch_reads(tmp_path):
    grid = torch.arange(24.0).reshape(2, 3, 4)
    views = [grid, grid[1, ::2, 1:], grid.permute(2, 0, 1), grid[:0], grid.sum(), grid > 3]
    views += [grid.to(kind) for kind in (torch.float64, torch.half, torch.int16, torch.uint8)]
    torch.save(
        {"views": views, "plain": (1, "a", None, {2: 0.5}, Counter([3]))}, tmp_path / "a.pth"
    )
    content = read_archive(tmp_path / "a.pth")
    assert content["plain"] == (1, "a", None, {2: 0.5}, Counter([3]))
    for array, tensor in zip(content["views"], views, strict=True):
        np.testing.assert_array_equal(array, tensor.numpy(), strict=True)


def test_a_cut_off_file_is_explained(model_path, tmp_path):
    (tmp_path / "cut.pth").write_bytes(model_path.read_bytes()[:5000])
    with pytest.raises(ModelError, match="cut off"):
        Detector(tmp_path / "cut.pth")


def test_the_card_describes_the_data_without_its_path(detector, scenes):
    note = detector.card.training
    assert note["data"] == ["scenes"] and note["synthetic"] and note["split"]["method"] == "blocked"
    assert str(scenes.parent) not in repr(detector.card)
