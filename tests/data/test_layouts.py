"""Data sets laid out as their makers and their tools publish them."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from mmfire.data.formats import masks
from mmfire.data.formats.masks import read_regions
from mmfire.data.loading import load_dataset
from mmfire.errors import DataError
from tests.data.exporters import HEIGHT, WIDTH, export, named_boxes
from tests.helpers import noise, save_image, save_text

FIRE, SMOKE = ("fire", [40, 15, 60, 35]), ("smoke", [60, 20, 90, 50])
BOTH = [("fire", *FIRE[1]), ("smoke", *SMOKE[1])]
ITEMS = {"a": [FIRE, SMOKE], "b": [FIRE], "c": []}


def parts(path):
    return {sample.path.stem: sample.split for sample in load_dataset([path]).samples}


def kinds(dataset):
    return [problem.kind for problem in dataset.problems]


def yolo_image(root, folder, name):
    save_image(root / "images" / folder / f"{name}.png", noise(seed=ord(name)))
    save_text(root / "labels" / folder / f"{name}.txt", "0 .5 .5 .2 .2")


def test_d_fires_unnamed_smoke_is_not_called_fire(tmp_path):
    (export("yolo", tmp_path / "train", ITEMS) / "data.yaml").unlink()  # 0 is smoke
    dataset = load_dataset([tmp_path])
    assert dataset.box_counts() == {"class_0": 1, "class_1": 2}
    assert "--rename class_0=" in dataset.problems[0].message
    (export("yolo", tmp_path / "only", {"b": [FIRE]}) / "data.yaml").unlink()
    assert load_dataset([tmp_path / "only"]).classes == ("fire",)


def test_fasdd_is_read_with_its_names_and_its_split(tmp_path):
    root, notes = tmp_path / "FASDD_UAV", tmp_path / "FASDD_UAV" / "annotations"
    (export("yolo", root, ITEMS) / "data.yaml").unlink()
    expected = dict(zip(ITEMS, ("train", "val", "test"), strict=True))
    for name, part in expected.items():
        save_text(notes / "YOLO_UAV" / f"{part}.txt", f"./images/{name}.png\r\n")
    (root / "labels").rename(notes / "YOLO_UAV" / "labels")
    assert parts(root) == expected
    for name, part in expected.items():
        written = (
            export("coco", tmp_path / part, {name: ITEMS[name]}) / "annotations/instances.json"
        )
        save_text(notes / "COCO_UAV" / "Annotations" / f"{part}.json", written.read_text())
    assert load_dataset([root]).box_counts() == {"fire": 2, "smoke": 1} and parts(root) == expected
    assert parts(notes / "COCO_UAV" / "Annotations" / "val.json") == {"b": "val"}


def test_a_data_yaml_names_the_folders_of_the_parts(tmp_path):
    for folder, name in (("day1", "a"), ("day2", "b"), ("day3/east", "c")):
        yolo_image(tmp_path, folder, name)
    text = "train: [images/day1, images/day2]\nval: C:\\set\\images\\day3\nnames: [fire]"
    save_text(tmp_path / "data.yaml", text)
    assert parts(tmp_path) == {"a": "train", "b": "train", "c": "val"}
    save_text(tmp_path / "data.yaml", "train: images\nval: images\nnames: [fire]")
    assert set(parts(tmp_path).values()) == {None}


@pytest.mark.parametrize(
    "text",
    [
        "path: ../set\ntrain: images/train\nval: images/val",
        "train: {0}/images/train\nval: {0}/images/val",
    ],
)
def test_a_data_yaml_kept_apart_leads_to_its_images(tmp_path, text):
    root = tmp_path / "set"
    yolo_image(root, "train", "a")
    yolo_image(root, "val", "b")
    save_text(root / "data.yaml", "names: [other]")
    path = save_text(tmp_path / "configs" / "own.yaml", text.format(root) + "\nnames: [flame]")
    assert parts(path) == {"a": "train", "b": "val"}
    copy = shutil.copytree(root, tmp_path / "copy")  # its paths still lead to the original
    dataset = load_dataset([shutil.copy(path, copy)])
    assert dataset.classes == ("flame",) and dataset.sources == [copy]


def test_cvats_yolo_folders_and_key_points(tmp_path):
    for name, folder in (("a", "obj_Train_data"), ("b", "obj_Validation_data")):
        save_image(tmp_path / folder / f"{name}.png", noise(seed=ord(name)))
        save_text(tmp_path / folder / f"{name}.txt", "0 .5 .5 .2 .4 .5 .5 2 .1 .1 1")
    save_text(tmp_path / "data.yaml", "kpt_shape: [2, 3]\nnames: [fire]")
    assert parts(tmp_path) == {"a": "train", "b": "val"}
    assert named_boxes(load_dataset([tmp_path])) == [[BOTH[0]]] * 2


def test_cvats_brush_strokes_and_turned_boxes_in_coco_and_voc(tmp_path):
    file = export("coco", tmp_path / "coco", {"a": [FIRE, FIRE]}) / "annotations/instances.json"
    content = json.loads(file.read_text())
    turned = {"bbox": [30, 20, 40, 10], "attributes": {"occluded": False, "rotation": 90.0}}
    content["annotations"][0] |= {"iscrowd": 1, "attributes": {"occluded": False}}
    content["annotations"][1] |= turned
    content["annotations"].append(content["annotations"][0] | {"bbox": [1, 1, 9, 9]})
    del content["annotations"][2]["attributes"]
    (sample,) = load_dataset([save_text(file, json.dumps(content))]).samples
    assert sample.crowd.tolist() == [False, False, True]
    np.testing.assert_allclose(sample.boxes[1], [45, 5, 55, 45])
    file = export("voc", tmp_path / "voc", {"a": [("fire", [30, 20, 70, 30])]}) / "xml/a.xml"
    turn = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
    save_text(file, file.read_text().replace("</object>", f"{turn}</object>"))
    assert named_boxes(load_dataset([tmp_path / "voc"])) == [[("fire", 45, 5, 55, 45)]]


def test_label_studio_finds_the_originals_of_names_that_it_changed(tmp_path):
    export("label_studio", tmp_path, {"burn_2": [FIRE]})
    (tmp_path / "images" / "burn_2.png").rename(tmp_path / "images" / "burn (2).png")
    assert named_boxes(load_dataset([tmp_path])) == [[BOTH[0]]]


def test_folders_without_labels_do_not_teach_no_fire(tmp_path):
    export("yolo", tmp_path / "train", ITEMS)
    others = ("test/images/x", "runs/detect/train/val_batch0_pred", "no_fire/y", "train/images/z")
    for seed, name in enumerate(others, 10):
        save_image(tmp_path / f"{name}.jpg", noise(seed=seed))
    assert set(parts(tmp_path)) == {*ITEMS, "y", "z"}
    assert kinds(load_dataset([tmp_path])).count("unlabelled_folder") == 2
    save_text(tmp_path / "test.txt", "train/images/z.jpg")
    assert "z" not in parts(tmp_path)


@pytest.mark.parametrize("folder", ["hard_negatives", "Non_Fire_Images", "train/more"])
def test_fire_free_folders_inside_a_set_are_kept(tmp_path, folder):
    export("yolo", tmp_path / "train", ITEMS)
    save_image(tmp_path / folder / "clear.jpg", noise(seed=10))
    assert "clear" in parts(tmp_path)


def test_photos_in_a_folder_called_ground_truth_are_no_masks(tmp_path):
    export("yolo", tmp_path / "ground_truth", ITEMS)
    assert len(load_dataset([tmp_path])) == len(ITEMS)


def test_labelmes_pictures_of_its_boxes_are_not_photos(tmp_path):
    export("voc", tmp_path, ITEMS)
    (tmp_path / "xml").rename(tmp_path / "Annotations")
    shutil.copytree(tmp_path / "images", tmp_path / "AnnotationsVisualization")
    (tmp_path / "images").rename(tmp_path / "JPEGImages")
    assert [s.path.parent.name for s in load_dataset([tmp_path]).samples] == ["JPEGImages"] * 3


def two_values(fire=1, smoke=2, ground=0):
    """The two touch, so that taken together they would be one region."""
    mask = np.full((HEIGHT, WIDTH, *np.shape(fire)), ground, np.uint8)
    mask[15:35, 40:60], mask[20:50, 60:90] = fire, smoke
    return mask


def with_mask(root, mask, name="a", folder="SegmentationClass"):
    save_image(root / "JPEGImages" / f"{name}.jpg", noise(WIDTH, HEIGHT, ord(name)))
    (root / folder).mkdir(exist_ok=True)
    image = mask if isinstance(mask, Image.Image) else Image.fromarray(mask)
    image.save(root / folder / f"{name}.png")
    return root


@pytest.mark.parametrize("ground", [(0, 0, 0), (0, 128, 0)])
def test_cvats_mask_colours_are_classes(tmp_path, ground):
    for folder in ("SegmentationClass", "SegmentationObject"):
        with_mask(tmp_path, two_values((250, 50, 83), (9, 9, 9), ground), folder=folder)
    rows = "background:{},{},{}::\nfire:250,50,83::\nsmoke:9,9,9::".format(*ground)
    save_text(tmp_path / "labelmap.txt", f"# label:color_rgb:parts:actions\n{rows}")
    save_text(tmp_path / "ImageSets" / "Segmentation" / "Validation.txt", "a")
    dataset = load_dataset([tmp_path])
    assert named_boxes(dataset) == [BOTH] and not dataset.problems
    assert dataset.samples[0].split == "val"


def test_roboflows_mask_values_are_classes(tmp_path):
    save_text(tmp_path / "_classes.csv", "Pixel Value, Class\n0, background\n1, fire\n2, smoke")
    for name, mask in (("a", two_values()), ("b", two_values(0)), ("c", two_values(7))):
        save_image(tmp_path / f"{name}.jpg", noise(WIDTH, HEIGHT, ord(name)))
        save_image(tmp_path / f"{name}_mask.png", mask)
    dataset = load_dataset([tmp_path])
    assert named_boxes(dataset) == [BOTH, BOTH[1:]] and "value_7" in dataset.problems[0].message


def test_labelmes_palette_indices_are_classes(tmp_path):
    mask = Image.fromarray(two_values())
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    save_text(tmp_path / "class_names.txt", "_background_\nfire\nsmoke")
    assert named_boxes(load_dataset([with_mask(tmp_path, mask)])) == [BOTH]


def test_unnamed_mask_values_stay_apart_but_a_soft_edge_is_no_class(tmp_path):
    soft = two_values(255, 0)
    soft[15:35, 40] = 128
    with_mask(with_mask(tmp_path, soft), two_values(1, 0), "b")
    assert named_boxes(load_dataset([tmp_path])) == [[BOTH[0]]] * 2
    dataset = load_dataset([with_mask(tmp_path, two_values())])
    assert dataset.box_counts() == {"value_1": 2, "value_2": 1}
    assert kinds(dataset) == ["no_class_names"]


@pytest.mark.parametrize("seed", range(8))
def test_regions_are_opencvs_on_the_whole_mask(tmp_path, seed):
    rng = np.random.default_rng(seed)
    mask = (rng.random((61, 90)) < 0.5) & (rng.random((61, 1)) < 0.4) & (rng.random(90) < 0.4)
    mask[0, 0] = True
    stats = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)[2][1:].tolist()
    expected = [[x, y, x + width, y + height] for x, y, width, height, _ in stats]
    assert read_regions(save_image(tmp_path / "a.png", mask)).marked == expected


def test_masks_in_a_folder_for_each_part_are_decoded_once(tmp_path, monkeypatch):
    for part, mask in (("train", two_values(1, 0)), ("val", two_values(0, 1))):
        save_image(tmp_path / f"{part}_images" / "1.jpg", noise(WIDTH, HEIGHT, len(part)))
        save_image(tmp_path / f"{part}_masks" / "1.png", mask)
    first = load_dataset([tmp_path])
    assert [(s.split, s.boxes.tolist()) for s in first.samples] == [
        ("train", [FIRE[1]]),
        ("val", [SMOKE[1]]),
    ]
    monkeypatch.delattr(masks, "read_regions")
    assert named_boxes(load_dataset([tmp_path])) == named_boxes(first)


def test_a_data_yaml_that_names_two_data_sets_says_so(tmp_path):
    yolo_image(tmp_path / "one", "", "a")
    yolo_image(tmp_path / "two", "", "b")
    text = "train: ../one/images\nval: ../two/images\nnames: [fire]"
    with pytest.raises(DataError, match="2 separate data sets"):
        load_dataset([save_text(tmp_path / "configs" / "data.yaml", text)])
