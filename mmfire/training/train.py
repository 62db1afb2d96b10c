"""A whole run: read the data, train, choose the threshold, write model.pth, score it."""

import gc
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import barrier, get_dist_info
from mmengine.runner import Runner

from mmfire.compat.engine import leave_resuming_to_hooks, start_processes
from mmfire.data.splits import Split, describe_split
from mmfire.data.synthetic import is_synthetic
from mmfire.errors import TrainingError
from mmfire.evaluation.scoring import evaluate, report
from mmfire.files import write_json
from mmfire.inference.detector import Detector
from mmfire.models.model_file import ModelFile
from mmfire.training.config import set_class_count, share_data_settings
from mmfire.training.data_settings import as_paths, default_paths, load_split
from mmfire.training.identity import changed_sections, run_identity
from mmfire.training.work_dir import RUN_FORMAT_VERSION, WorkDir

logger = logging.getLogger(__name__)

DEMO_CROPS = 200


def train(cfg: Config) -> dict[str, Any] | None:
    """Run `cfg` in its `work_dir`. Returns the run's record, in the main process only."""
    start_processes(cfg)
    rank, processes = get_dist_info()
    if rank:
        logging.getLogger("mmfire").setLevel(logging.ERROR)
    folder = WorkDir(Path(cfg.work_dir))
    split = fit_to_data(cfg, folder.path)
    identity = run_identity(cfg, split, processes)

    record = folder.read_record() if cfg.resume and folder.model.exists() else None
    if record is None:
        _optimise(cfg, folder)
    elif changed := changed_sections(record["identity"], identity):
        raise TrainingError(f"cannot resume {folder.path}: that run had other {changed}")
    else:
        logger.info("The run in %s is already finished.", folder.path)
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
    return None if rank else record or _finish(cfg, split, folder, identity)


def fit_to_data(cfg: Config, work_dir: Path) -> Split:
    """Read the data, and write what follows from it into `cfg`."""
    cfg.data.negatives = as_paths(cfg.data.negatives)
    cfg.data.paths = as_paths(cfg.data.paths)
    if not cfg.data.paths:
        cfg.data.paths = default_paths(work_dir / "synthetic_scenes")
        if is_synthetic(Path(cfg.data.paths[0])) and not cfg.train_dataloader.dataset.get("count"):
            cfg.train_dataloader.dataset.count = DEMO_CROPS
    split = load_split(cfg.data, refresh=True)
    if not split.train.classes:
        raise TrainingError("the data holds no box to learn from")
    share_data_settings(cfg)
    set_class_count(cfg.model, len(split.train.classes))
    logger.info(describe_split(split.summary()))
    counts = split.train.box_counts()
    logger.info("Training boxes: %s", ", ".join(f"{name} {n}" for name, n in counts.items()))
    if unseen := [name for name, count in counts.items() if not count]:
        logger.warning("No training image shows %s, so it cannot be learnt.", ", ".join(unseen))
    return split


def _optimise(cfg: Config, folder: WorkDir) -> None:
    barrier()
    if get_dist_info()[0] == 0:
        folder.remove_partial_files()
        if not cfg.resume:
            folder.set_earlier_run_aside()
    barrier()
    # Runner saves the config under its file name, which must not be the user's own file.
    runner = Runner.from_cfg(Config(cfg.to_dict(), cfg_text=" ", filename=folder.config.name))
    leave_resuming_to_hooks(runner)
    runner.train()
    barrier()


def _finish(cfg: Config, split: Split, folder: WorkDir, identity: dict[str, str]) -> dict[str, Any]:
    gc.collect()  # the Runner's cycles hold the optimiser and the decoded frames
    checkpoint = ModelFile.load(folder.checkpoint)
    seconds = round((checkpoint.progress or {})["seconds"], 1)
    model = ModelFile(checkpoint.card, checkpoint.weights)
    del checkpoint
    detector = Detector(model, precision=cfg.train_cfg.get("precision", "auto"))

    logger.info("Choosing the threshold on %d validation images", len(split.val))
    validation = evaluate(detector, split.val) if len(split.val) else None
    threshold = validation.best_threshold() if validation else None
    if threshold is None:
        logger.warning("Nothing was found in them, so the threshold stays %s.", detector.threshold)
    else:
        detector.threshold = threshold
    note = {**model.card.training, "seconds": seconds}
    card = replace(model.card, threshold=detector.threshold, training=note)
    ModelFile(card, model.weights).save(folder.model)

    logger.info("Scoring %d test images", len(split.test))
    test = evaluate(detector, split.test) if len(split.test) else None
    record = {
        "version": RUN_FORMAT_VERSION,
        "identity": identity,
        "data": cfg.data.to_dict(),
        "classes": card.classes,
        "frame_size": card.frame_size,
        "training": {key: value for key, value in note.items() if key != "image_digests"},
        "val": validation and report(detector, validation),
        "test": test and report(detector, test, folder.plot),
    }
    write_json(folder.split, split.names())
    write_json(folder.record, record)
    folder.checkpoint.unlink()
    return record
