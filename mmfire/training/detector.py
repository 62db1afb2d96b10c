"""Training a detector on labelled images with MMDetection's Runner, or fine-tuning one."""

import gc
import logging
import traceback
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import barrier, get_dist_info
from mmengine.hooks import Hook
from mmengine.runner import Runner, load_state_dict

from mmfire import bundled
from mmfire.compat.engine import downloading_promptly, start_processes
from mmfire.data.loading import describe_problems, split_errors, split_problems
from mmfire.data.splits import describe_split
from mmfire.data.synthetic import is_synthetic
from mmfire.errors import DataError, MmfireError, ModelError, TrainingError
from mmfire.evaluation.scoring import calibrate, evaluate, report
from mmfire.hardware import choose_device, choose_precision
from mmfire.inference.detector import Detector
from mmfire.inference.loading import converted
from mmfire.model_file import ModelCard, ModelFile
from mmfire.model_file.card import class_meaning
from mmfire.model_file.storage import is_exported, loading_no_code
from mmfire.training.config import set_class_count, share_data_settings
from mmfire.training.data import as_paths, data_identity, default_paths, load_data, load_split
from mmfire.training.hooks import KeepKnownClasses
from mmfire.training.loop import bare_model
from mmfire.training.run import NO_TEST_DATA, Figures, Trainer

logger = logging.getLogger(__name__)

DEMO_CROPS = 300
_CONFIG_MISTAKES = (TypeError, KeyError, ValueError, AttributeError, AssertionError)


class DetectorTrainer(Trainer):
    """The steps of a run of any MMDetection detector. `read_data` sets `split`."""

    def __init__(self, cfg: Config) -> None:
        self.device = choose_device(cfg.get("device"))
        super().__init__(cfg)
        self.starting_model: ModelFile | None = None
        if cfg.get("load_from"):
            try:
                self.starting_model = ModelFile.load(bundled.model_path(cfg.load_from))
            except ModelError:  # it may be a URL or bare weights, which the Runner can load
                if cfg.get("keep_classes"):
                    raise

    def start_processes(self) -> tuple[int, int]:
        """Join any other processes. Return this one's rank, and the number of processes."""
        start_processes(self.cfg, self.device)
        rank, processes = get_dist_info()
        if rank:
            logging.getLogger("mmfire").setLevel(logging.ERROR)
        return rank, processes

    def read_data(self) -> str:
        """Read, split and check the images, and adapt the config. Return the data's digest."""
        cfg = self.cfg
        cfg.data.negatives, cfg.data.paths = as_paths(cfg.data.negatives), as_paths(cfg.data.paths)
        if not cfg.data.paths:
            cfg.data.paths = default_paths(self.folder.path / "synthetic_scenes")
            crops = cfg.train_dataloader.dataset
            if is_synthetic(Path(cfg.data.paths[0])) and not crops.get("count"):
                crops.count = DEMO_CROPS
        self.split = load_split(cfg.data, refresh=True)
        if not self.split.train.classes:
            raise TrainingError("the data holds no box to learn from")
        if self.starting_model and cfg.get("keep_classes"):
            _keep_classes(cfg, self.starting_model.card, self.split.train.classes)
            _match_scene_detector(cfg, self.starting_model.card)
            self.split = load_split(cfg.data)
        if not len(self.split.val):
            _drop_validation_loop(cfg)
        share_data_settings(cfg)
        set_class_count(cfg.model, len(self.split.train.classes))
        self._check_split()
        return data_identity(self.split)

    def fit(self) -> ModelFile | None:
        """Train to the last step, from the folder's checkpoint if the run is resumed."""
        cfg, folder = self.cfg, self.folder
        resumed = bool(cfg.get("resume")) and folder.checkpoint.exists()
        models = cfg.get("load_from"), cfg.train_dataloader.dataset.get("miner")
        inputs = [bundled.model_path(name) for name in models if name]

        def claim_folder() -> None:
            if not self.rank:
                folder.claim(cfg, resumed, inputs)

        first_step = _AfterFirstStep(claim_folder)
        try:
            _run(cfg, self.starting_model, first_step)
        except _CONFIG_MISTAKES as error:
            if first_step.done:
                raise
            place = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{Path(place.filename).name}, line {place.lineno}"
            raise TrainingError(f"this config cannot be trained: {error} ({where})") from error
        if torch.distributed.is_initialized():
            barrier()
            torch.distributed.destroy_process_group()
        if self.rank:
            return None
        claim_folder()  # a resumed run may have had no step left
        gc.collect()  # the Runner's reference cycles hold the optimiser and the decoded frames
        last = ModelFile.load(folder.checkpoint)
        seconds = round((last.progress or {})["seconds"], 1)
        return last.with_card(training={**last.card.training, "seconds": seconds})

    def calibrate(self, model: ModelFile) -> ModelFile:
        """Choose the thresholds on the validation split. Sets `detector`, which has them."""
        prior = {}
        if start := self.starting_model:
            prior = dict(zip(start.card.classes, start.card.class_thresholds.tolist(), strict=True))
        detector = self.detector = self.open_detector(model)
        limit = self.cfg.get("most_false_alarms")
        self.validation = calibrate(detector, self.split.val, limit, prior)
        return model.with_card(
            thresholds=detector.thresholds, possible_thresholds=detector.possible_thresholds
        )

    def score(self, model: ModelFile, file: Path) -> Figures:
        """Return the validation and test figures, and the starting model's test figures."""
        detector = self._with_openvino(file) or self.detector
        figures = {"val": self.validation and report(self.detector, self.validation)}
        if not len(self.split.test):
            return {**figures, "test": None, "test_before": None}
        logger.info("Scoring %d test images", len(self.split.test))
        test = report(detector, evaluate(detector, self.split.test), self.folder.plot)
        return {**figures, "test": test, "test_before": self._score_starting_model()}

    def split_names(self) -> dict[str, list[str]]:
        """Return the names of the images in each split."""
        return self.split.names()

    def open_detector(self, model: ModelFile | Path) -> Detector:
        """Return the detector that calibrates and scores a model."""
        return Detector(model, device=str(self.device), precision=self.cfg.train_cfg.precision)

    @staticmethod
    def test(
        cfg: Config, model: ModelFile, data: dict[str, Any], plot: Path, show_dir: Path | None
    ) -> Figures:
        """Score a finished model on the test images of `data`."""
        set_class_count(cfg.model, len(model.card.classes))
        _match_scene_detector(cfg, model.card)
        detector = Detector(
            model.with_card(config=cfg.model),
            device=cfg.get("device"),
            precision=cfg.train_cfg.get("precision", "auto"),
        )
        split = load_split(data, refresh=True)
        logger.info(describe_split(split.summary()))
        if not len(split.test):
            raise DataError(NO_TEST_DATA)
        return report(detector, evaluate(detector, split.test, show_dir), plot)

    def _check_split(self) -> None:
        data, split = self.cfg.data, self.split
        logger.info(describe_split(split.summary()))
        counts = split.train.box_counts()
        logger.info("Training boxes: %s", ", ".join(f"{name} {n}" for name, n in counts.items()))
        inherited = data.get("classes", {}).get("add", ())
        if unseen := [name for name, count in counts.items() if not (count or name in inherited)]:
            logger.warning("No training image shows %s, so it cannot be learnt.", ", ".join(unseen))
        for line in describe_problems(split_problems(split)):
            logger.warning(line)
        errors = split_errors(load_data(data), split)
        if errors and not data.get("despite_problems"):
            raise TrainingError(
                f"{'; '.join(errors)}. `mmfire data check --all` lists the files. To train "
                "anyway, add --cfg-options data.despite_problems=True"
            )

    def _with_openvino(self, file: Path) -> Detector | None:
        """Prepare the copy that `mmfire detect` runs on a CPU, and return it if it may score.

        The export checks that the copy agrees with torch in fp32. In bf16 they round differently.
        """
        if self.device.type != "cpu" or not self.cfg.get("prepare_openvino", True):
            return None
        copy = converted(file, required=False)
        in_fp32 = choose_precision(self.device, self.cfg.train_cfg.precision) == "fp32"
        return self.open_detector(copy) if isinstance(copy, Path) and in_fp32 else None

    def _score_starting_model(self) -> Figures | None:
        """Fine-tuning can make a model worse, and the user must learn of that."""
        if not (name := self.cfg.get("load_from")):
            return None
        cause: object = "it is not a finished model of mmfire"
        if self.starting_model and not self.starting_model.progress:
            logger.info("Scoring %s, which this run started from", name)
            path = bundled.model_path(name)
            try:
                detector = self.open_detector(path if is_exported(path) else self.starting_model)
                return report(detector, evaluate(detector, self.split.test))
            except MmfireError as error:  # it may have only other classes
                cause = error
        logger.warning("The new model cannot be compared with %s: %s", name, cause)
        return None


def _drop_validation_loop(cfg: Config) -> None:
    """The Runner builds that loop even if it never runs, and fails on a dataset without images."""
    if cfg.train_cfg.get("val_interval"):
        raise TrainingError(
            "train_cfg.val_interval needs validation images, but the data has none. In a source "
            'list, give a source the role "validation" or "split"'
        )
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None


def _keep_classes(cfg: Config, card: ModelCard, data_classes: Sequence[str]) -> None:
    """Add those classes of the starting model that the data does not label."""
    meanings = {class_meaning(name) for name in data_classes}
    if kept := [name for name in card.classes if class_meaning(name) not in meanings]:
        cfg.merge_from_dict({"data.classes.add": kept})


def _match_scene_detector(cfg: Config, card: ModelCard) -> None:
    """A compact model of mmfire 0.2.0 has no scene detector, so the config must lose its own."""
    if cfg.model.get("scene_detector") and not card.config.get("scene_detector"):
        cfg.model.scene_detector = cfg.train_dataloader.dataset.scene_size = None
        cfg.model.test_cfg.vote_iou = card.config["test_cfg"].get("vote_iou")
        cfg.train_dataloader.dataset.scales = asdict(card.scales)


def _run(cfg: Config, starting_model: ModelFile | None, first_step: Hook) -> None:
    runner = _Runner.from_cfg(Config(cfg.to_dict(), format_python_code=False))
    # mmengine warns once for each frozen weight, which would fill the screen when fine-tuning.
    runner.logger.addFilter(lambda record: "requires_grad=False" not in record.getMessage())
    runner.starting_model = starting_model
    runner.register_hook(first_step, "HIGHEST")
    runner.register_hook(KeepKnownClasses())
    with loading_no_code(), downloading_promptly():
        runner.train()


class _Runner(Runner):
    starting_model: ModelFile | None

    def dump_config(self) -> None:
        """`WorkDir.claim` writes the config, once the run is known to work."""

    def load_or_resume(self) -> None:
        """Only load. The checkpoint hook resumes, since mmengine's way runs code from the file."""
        if self.starting_model:
            checkpoint = self.starting_model.for_mmdetection()
            self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
            load_state_dict(bare_model(self), checkpoint["state_dict"])
        elif self.cfg.get("load_from"):
            self.load_checkpoint(self.cfg.load_from)


class _AfterFirstStep(Hook):
    def __init__(self, action: Callable[[], None]) -> None:
        self.action, self.done = action, False

    def after_train_iter(self, runner: Runner, *_: Any, **__: Any) -> None:
        if not self.done:
            self.done = True
            self.action()
