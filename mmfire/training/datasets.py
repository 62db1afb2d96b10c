"""mmfire's data as MMDetection's dataloaders want it."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from mmdet.datasets import BaseDetDataset
from mmdet.registry import DATA_SAMPLERS, DATASETS
from mmdet.structures import DetDataSample
from mmengine.dist import get_dist_info
from mmengine.structures import InstanceData
from torch.utils.data import Dataset as TorchDataset
from torch.utils.data import Sampler

from mmfire.boxes import sides
from mmfire.data.crops import Crop, CropSettings, CropSource, choose_crop_size, choose_frame_size
from mmfire.data.dataset import Dataset
from mmfire.data.frame_pool import pass_length, shard_count
from mmfire.errors import DataError
from mmfire.inference.detector import Detector
from mmfire.inference.search import Search
from mmfire.media.frames import Frame
from mmfire.model_file import Scales
from mmfire.model_file.card import class_meaning
from mmfire.models.preprocessor import as_input
from mmfire.renamed import OLD_MULTI_SCALE_CROPS, with_new_keys
from mmfire.training.data import load_split

logger = logging.getLogger(__name__)


@DATASETS.register_module()
class FireCrops(TorchDataset):
    """Crops of the training split. A size or a count that is None follows the data.

    Args:
        data: The config's `data` section.
        frame_size: The longer side, in pixels, at which the model will see whole frames.
        size: The side of a crop, in pixels.
        count: The number of crops in the run.
        lengthen: Multiplies the count, for a model that starts without pretrained weights.
        repeat_share: Below 1, a count that follows the data repeats the images less often. Each
            is still shown.
        scales: The fields of the `Scales` for the model's card.
        miner: A model whose false alarms on the fire-free images are shown more often.
        scene_size: The (width, height) of the pictures for a scene detector. With it, each data
            sample also holds a `close_up`, and some hold a `scene`.
        close_up_size: The side of a close-up, in pixels.
        scene_only: The classes that are learnt from scenes alone.
        settings: The fields of `CropSettings`.
    """

    def __init__(
        self,
        data: dict,
        frame_size: int | None = None,
        size: int | None = None,
        count: int | None = None,
        lengthen: float = 1,
        repeat_share: float = 1,
        scales: dict[str, Any] | None = None,
        miner: str | None = None,
        scene_size: tuple[int, int] | None = None,
        close_up_size: int = 98,
        scene_only: Sequence[str] = (),
        **settings: Any,
    ) -> None:
        self.settings = CropSettings(**with_new_keys(settings))
        self.split = load_split(data)
        self.images = self.split.train
        if not any((~sample.crowd).any() for sample in self.images.samples):
            raise DataError(f"the {len(self.images)} training images hold no box to learn from")
        self.metainfo = {"classes": self.images.classes}
        self.frame_size = frame_size or choose_frame_size(self.images)
        self.size = size or choose_crop_size(self.images, self.frame_size)
        self.count = self._choose_count(count, lengthen, repeat_share)
        self.scales = Scales(**scales) if scales else self._learnt_scales()
        self.miner, self.scene_size, self.close_up_size = miner, scene_size, close_up_size
        meanings = {class_meaning(name) for name in scene_only if scene_size}
        self.scene_only = [name for name in self.images.classes if class_meaning(name) in meanings]
        self._source: CropSource | None = None

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, key: tuple[int, int]) -> dict[str, Any]:
        """Return one crop, given the run's seed and the crop's number."""
        seed, index = key
        source = self._source_for(seed)
        crop = source[index]
        sample = as_data_sample(crop)
        if self.scene_size:
            sample.close_up = _with_pixels(source.close_up(index, self.close_up_size))
            if scene := source.scene(index, self.scene_size):
                sample.scene = _with_pixels(scene)
        return {"inputs": as_input(crop.pixels), "data_samples": sample}

    def _source_for(self, seed: int) -> CropSource:
        """It is made on first use, so that each loader worker has its own frames and miner."""
        if self._source is None or self._source.seed != seed:
            miner = None
            if self.miner:
                miner = partial(
                    _proposals, cast(Search, Detector(self.miner, device="cpu").predictor)
                )
            self._source = CropSource(
                self.images, self.frame_size, self.size, self.settings, seed, miner, self.scene_only
            )
        return self._source

    def _choose_count(self, given: int | None, lengthen: float, repeat_share: float) -> int:
        shards = shard_count(self.images)
        whole_pass = self.settings.crops_per_frame * shards * -(-pass_length(self.images) // shards)
        # A larger set repeats itself more and needs fewer passes, so this grows slowly.
        usual = 100 * round(4.1 * len(self.images) ** 0.6)
        # One tiny weight can make a pass very long.
        count = round(lengthen * (given or min(max(repeat_share * usual, whole_pass), 3 * usual)))
        if count < whole_pass and shards > 1:
            notice = "%d crops are too few to show each of the %d training images; that takes %d."
            logger.warning(notice, count, len(self.images), whole_pass)
        return count

    def _learnt_scales(self) -> Scales:
        """The sizes of box that these crops teach, and so the scales at which to search a frame."""
        if self.settings.multi_scale:
            return Scales(1, large=round(0.6 * self.size))
        boxed = [sample for sample in self.images.samples if len(sample.boxes)]
        factors = [min(1.0, self.frame_size / sample.long_side) for sample in boxed]
        pairs = zip(boxed, factors, strict=True)
        lengths = np.hstack([sides(sample.boxes).max(axis=1) * factor for sample, factor in pairs])
        small = int(np.clip(2 * np.median(lengths), Scales.small, 192))
        # A frame larger than any in training is searched at the detail that the largest one had.
        return Scales(min(factors), small, max(small, round(1.25 * lengths.max())), one_scale=True)


@DATASETS.register_module(OLD_MULTI_SCALE_CROPS)
def _crops_for_old_configs(fine_odds: float | None = None, **options: Any) -> FireCrops:
    options["multi_scale"] = True
    crops = FireCrops(**options)
    if fine_odds:
        crops.scales = replace(crops.scales, fine_odds=fine_odds)
    return crops


def as_data_sample(crop: Crop) -> DetDataSample:
    """Return a crop's boxes as MMDetection's losses take them, and its `unlabelled_regions`."""

    def instances(boxes: np.ndarray, labels: np.ndarray) -> InstanceData:
        return InstanceData(bboxes=torch.tensor(boxes).float(), labels=torch.tensor(labels).long())

    shape = crop.pixels.shape[:2]
    sample = DetDataSample(metainfo={"img_shape": shape, "ori_shape": shape})
    sample.gt_instances = instances(crop.boxes[~crop.ignored], crop.labels[~crop.ignored])
    sample.ignored_instances = instances(crop.boxes[crop.ignored], crop.labels[crop.ignored])
    sample.unlabelled_regions = instances(crop.unlabelled[:, :4], crop.unlabelled[:, 4])
    return sample


def _with_pixels(crop: Crop) -> DetDataSample:
    sample = as_data_sample(crop)
    sample.pixels = torch.from_numpy(crop.pixels.copy())
    return sample


def _proposals(search: Search, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (found,) = search.proposals([search.prepare(Frame.of(pixels))])
    return found.boxes, found.scores


@DATA_SAMPLERS.register_module()
class CropSampler(Sampler):
    """Yields the seed and the number of each crop from step `start` on, for this process.

    Batches take the frame pool's shards in turn, as a dataloader takes its workers.
    """

    def __init__(self, dataset: FireCrops, seed: int | None = None) -> None:
        self.dataset, self.seed, self.start, self.batch_size = dataset, seed or 0, 0, 1
        self.rank, self.world_size = get_dist_info()

    def __len__(self) -> int:
        return len(self.dataset) // self.world_size

    def __iter__(self) -> Iterator[tuple[int, int]]:
        shards = shard_count(self.dataset.images)
        for step in itertools.count(self.start):
            turn, shard = divmod(step * self.world_size + self.rank, shards)
            for position in range(turn * self.batch_size, (turn + 1) * self.batch_size):
                yield self.seed, position * shards + shard


@DATASETS.register_module()
class FireFrames(BaseDetDataset):
    """Whole frames of the "val" or "test" split, for MMDetection's validation and test loops."""

    METAINFO = {"classes": ("fire",), "palette": "random"}  # noqa: RUF012

    def __init__(self, data: dict, part: str, **options: Any) -> None:
        self.data, self.split = data, part  # stored configs have the key `part`
        super().__init__(test_mode=True, **options)

    def load_data_list(self) -> list[dict[str, Any]]:
        """Return each image's path, size and boxes, in MMDetection's form."""
        images: Dataset = getattr(load_split(self.data), self.split)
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
