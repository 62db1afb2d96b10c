"""From a table and data to the jobs that are still to be run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mmengine.config import Config

from mmfire.data.splits import Split
from mmfire.digests import digest
from mmfire.errors import DataError
from mmfire.experiments.code_version import scoring_code, smoke_code, training_code
from mmfire.experiments.cost import estimate_seconds
from mmfire.experiments.job import Job
from mmfire.experiments.smoke.folds import folds_digest, scene_folds
from mmfire.experiments.store import Store
from mmfire.experiments.study import Run, Study
from mmfire.experiments.table_config import Row, Table
from mmfire.model_file import is_smoke_model
from mmfire.training.config import load_config, set_class_count, share_data_settings
from mmfire.training.data_settings import (
    FLAME,
    as_paths,
    flame_paths,
    load_data,
    load_split,
    source_names,
)
from mmfire.training.identity import data_identity, settings_identity
from mmfire.training.smoke import clips_of

# For each fold: the `data` of its runs, its images, and what the study notes of it.
_Folds = tuple[list[dict[str, Any]], list[Split], list[dict[str, Any]]]


@dataclass(frozen=True)
class Plan:
    study: Study
    splits: list[Split]
    jobs: list[Job]
    finished: int  # runs that need nothing


def make_plan(
    table: Table,
    rows: Sequence[Row],
    seeds: Sequence[int],
    options: Mapping[str, Any],
    store: Store,
) -> Plan:
    """Every row gets the first row's `data`, changed by `options`, so all have the same split."""
    options = {**table.options, **options}
    for row in table.rows:
        if is_smoke_model(load_config(row.config, imports=False).model) != (table.kind == "clips"):
            raise DataError(
                f'{row.name}: smoke models, and only they, go in a table of kind="clips"'
            )
    data = load_config(table.rows[0].config, options).data.to_dict()
    data.update(paths=as_paths(data["paths"]), negatives=as_paths(data["negatives"]))
    if table.kind == "clips":
        fold_data, splits, folds = _clip_folds(data)
        sources = list(dict.fromkeys(data["paths"] + data["negatives"]))
    else:
        fold_data, splits, folds = _image_folds(table, data)
        sources = list(map(str, load_data(fold_data[0]).sources))  # a data.yaml's is its folder
    study = Study(
        *source_names(sources),
        folds=folds,
        seeds=list(dict.fromkeys(seeds)),
        options={key: value for key, value in options.items() if key.split(".")[0] != "data"},
    )
    runs = {row.name: list(study.runs(row, imports=True)) for row in table.rows}
    study = replace(study, keys={name: [run.key for run in own] for name, own in runs.items()})

    wanted = [run for row in rows for run in runs[row.name]]
    missing = [run for run in wanted if not store.current_record(run.key)]
    sharing: dict[str, list[Run]] = {}
    for run in missing:
        sharing.setdefault(run.weights_key, []).append(run)
    jobs = [_job(group, fold_data[group[0].fold], study, store) for group in sharing.values()]
    return Plan(study, splits, jobs, len(wanted) - len(missing))


def estimate(plan: Plan) -> list[float]:
    """Seconds for each job on this machine. A model is timed once, for all its folds and seeds."""
    timed: dict[str, tuple[float, float]] = {}
    seconds = []
    for job in plan.jobs:
        cfg = Config(Config(job.settings).to_dict())
        share_data_settings(cfg)
        set_class_count(cfg.model, len(plan.splits[0].train.classes))
        model = digest({**settings_identity(cfg), "randomness settings": None})
        training, scoring = timed[model] = timed.get(model) or estimate_seconds(cfg)
        trained = (job.folder / "model.pth").exists()
        seconds.append(training * (not trained) + scoring * len(job.test_cfgs))
    return seconds


def _clip_folds(data: dict[str, Any]) -> _Folds:
    """A smoke model's folds are one run, which reads each clip once for all of them."""
    if not data["paths"]:
        raise DataError("give --data")
    clips = clips_of(data)
    scenes = len({clip.scene for clip in clips})
    split = {**data["split"], "fold": None, "clips": len(clips), "scenes": scenes}
    return [data], [], [{"digest": folds_digest(scene_folds(clips, data)), "split": split}]


def _image_folds(table: Table, data: dict[str, Any]) -> _Folds:
    fold_data = _fold_data(table, data)
    splits = [load_split(own) for own in fold_data]
    if not all(any(len(sample.boxes) for sample in split.test.samples) for split in splits):
        raise DataError("a test part holds no box, so there is nothing to compare on")
    folds = [{"digest": data_identity(split), "split": split.summary()} for split in splits]
    return fold_data, splits, folds


def _fold_data(table: Table, data: dict[str, Any]) -> list[dict[str, Any]]:
    data["paths"] = data["paths"] or flame_paths()
    if not data["paths"]:
        raise DataError(f"give --data, or put FLAME in {FLAME}")
    load_data(data, refresh=True)
    folds = data["split"].get("folds") or table.folds
    if not folds:
        return [data]
    return [{**data, "split": {**data["split"], "folds": folds, "fold": k}} for k in range(folds)]


def _job(runs: list[Run], data: dict[str, Any], study: Study, store: Store) -> Job:
    first = runs[0]
    smoke = is_smoke_model(first.cfg.model)
    code = smoke_code() if smoke else training_code(first.cfg)
    label = " and ".join(run.row.name for run in runs)
    label += f", fold {first.fold}" * (len(study.folds) > 1)
    label += f", seed {first.seed}" * (len(study.seeds) > 1)
    return Job(
        label=label,
        store=store,
        folder=store.run_folder(digest([first.weights_key, code])),
        settings={**first.cfg.to_dict(), "data": data},
        data_digest=study.folds[first.fold]["digest"],
        code=code if smoke else code | scoring_code(),
        test_cfgs={run.key: run.cfg.to_dict()["model"].get("test_cfg") for run in runs},
    )
