"""mmfire's data as MMDetection's dataloaders want it."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from mmdet.datasets import BaseDetDataset
from mmdet.registry import DATA_SAMPLERS, DATASETS
from mmdet.structures import DetDataSample
from mmengine.dist import get_dist_info
from mmengine.structures import InstanceData
from torch.utils.data import Dataset as TorchDataset
from torch.utils.data import Sampler

from mmfire.data.crops import CropSettings, CropSource
from mmfire.data.dataset import Dataset
from mmfire.data.geometry import choose_crop_size, choose_frame_size
from mmfire.errors import DataError
from mmfire.models.preprocessor import as_input
from mmfire.training.data_settings import load_split


@DATASETS.register_module()
class FireCrops(TorchDataset):
    """Crops of the training part. Sizes and `count` left at None follow the data.

    `lengthen` multiplies the count, for a model that starts without pretrained weights.
    """

    def __init__(
        self,
        data: dict,
        frame_size: int | None = None,
        size: int | None = None,
        count: int | None = None,
        lengthen: float = 1,
        **settings: Any,
    ) -> None:
        self.split = load_split(data)
        self.images = self.split.train
        if not any((~sample.crowd).any() for sample in self.images.samples):
            raise DataError(f"the {len(self.images)} training images hold no box to learn from")
        self.frame_size = frame_size or choose_frame_size(self.images)
        self.size = size or choose_crop_size(self.images, self.frame_size)
        self.count = round(lengthen * (count or default_crop_count(self.images)))
        self.metainfo = {"classes": self.images.classes}
        self.settings = CropSettings(**settings)
        self._source: CropSource | None = None

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, key: tuple[int, int]) -> dict[str, Any]:
        seed, index = key
        if self._source is None or self._source.seed != seed:
            self._source = CropSource(self.images, self.frame_size, self.size, self.settings, seed)
        crop = self._source[index]
        shape = (self.size, self.size)
        sample = DetDataSample(metainfo={"img_shape": shape, "ori_shape": shape})
        boxes, labels = torch.from_numpy(crop.boxes), torch.from_numpy(crop.labels)
        ignored = torch.from_numpy(crop.ignored)
        sample.gt_instances = InstanceData(bboxes=boxes[~ignored], labels=labels[~ignored])
        sample.ignored_instances = InstanceData(bboxes=boxes[ignored], labels=labels[ignored])
        return {"inputs": as_input(crop.pixels), "data_samples": sample}


def default_crop_count(images: Dataset) -> int:
    """Grows more slowly than the data: a larger set repeats itself more, and needs fewer passes."""
    return 100 * round(4.1 * len(images) ** 0.6)


@DATA_SAMPLERS.register_module()
class CropSampler(Sampler):
    """Numbers crops without end, from `start`, giving each process its share."""

    def __init__(self, dataset: FireCrops, seed: int | None = None) -> None:
        self.dataset, self.seed, self.start = dataset, seed or 0, 0
        self.rank, self.world_size = get_dist_info()

    def __len__(self) -> int:
        return len(self.dataset) // self.world_size

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return ((self.seed, n * self.world_size + self.rank) for n in itertools.count(self.start))


@DATASETS.register_module()
class FireFrames(BaseDetDataset):
    """Whole frames of the `val` or `test` part, for MMDetection's own validation and test loops."""

    METAINFO = {"classes": ("fire",), "palette": "random"}  # noqa: RUF012

    def __init__(self, data: dict, part: str, **options: Any) -> None:
        self.data, self.part = data, part
        super().__init__(test_mode=True, **options)

    def load_data_list(self) -> list[dict[str, Any]]:
        images: Dataset = getattr(load_split(self.data), self.part)
        self._metainfo["classes"] = images.classes
        return [
            {
                "img_id": number,
                "img_path": str(sample.path),
                "width": sample.width,
                "height": sample.height,
                "instances": [
                    {"bbox": box.tolist(), "bbox_label": int(label), "ignore_flag": int(crowd)}
                    for box, label, crowd in zip(
                        sample.boxes, sample.labels, sample.crowd, strict=True
                    )
                ],
            }
            for number, sample in enumerate(images.samples)
        ]
