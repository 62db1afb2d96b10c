"""`mmfire compare` and `mmfire table`."""

import argparse
import json
import logging
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmfire.cli import options

if TYPE_CHECKING:
    from mmfire.experiments.plan import Plan

logger = logging.getLogger(__name__)


def add_commands(commands: options.Commands) -> None:
    compare = commands.add_parser("compare", help="run what a table is missing, then write it")
    _add_shared(compare)
    options.add_run_options(compare)
    add = compare.add_argument
    add("--rows", nargs="+", default=[], metavar="NAME", help="run only these rows")
    add("--seeds", nargs="+", type=int, default=[0], metavar="SEED", help="train once with each")
    add("--folds", type=int, metavar="K", help="pool the out-of-fold predictions of K folds")
    add("--dry-run", action="store_true", help="list the runs and estimate their time")
    add("--retime", action="store_true", help="measure the finished runs' latency again, here")
    where = compare.add_mutually_exclusive_group().add_argument
    where("--gpus", nargs="+", default=[], metavar="N", help="a run on each (default: all)")
    where(
        "--slurm",
        nargs="*",
        metavar="KEY=VALUE",
        help="submit to Slurm, with submitit's parameters: gpus_per_node=1 slurm_partition=gpu",
    )
    compare.set_defaults(command=_compare)

    table = commands.add_parser("table", help="write a table from the records that there are")
    _add_shared(table)
    table.set_defaults(command=_table)


def _add_shared(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", type=options.path, metavar="TABLE_CONFIG")
    parser.add_argument(
        "--work-dir",
        type=options.path,
        default=Path("work_dirs/tables"),
        metavar="DIR",
        help="where tables keep and share their runs (default: %(default)s)",
    )
    options.add_json_flag(parser)


def _compare(args: argparse.Namespace) -> int:
    from mmfire.experiments import launch, quick_tables
    from mmfire.experiments.output import write_table
    from mmfire.experiments.plan import make_plan
    from mmfire.experiments.retime import retime
    from mmfire.experiments.store import Store
    from mmfire.experiments.table_config import load_table

    options.allow_local_modules()
    table, store = load_table(args.table), Store(args.work_dir.absolute())
    changes = options.overrides(args)
    if table.kind in quick_tables.QUICK_TABLES:
        if args.dry_run:
            logger.info("This table trains nothing, and takes under a minute.")
            return 0
        quick_tables.measure(table, changes, store)
        _show(write_table(table, store), args)
        return 0
    if args.folds is not None:
        changes["data.split.folds"] = args.folds
    slots = launch.local_slots(args.gpus)
    rows = table.chosen(args.rows)
    plan = make_plan(table, rows, args.seeds, changes, store)
    logger.info("Runs already finished: %d. To do: %d.", plan.finished, len(plan.jobs))
    if args.dry_run:
        _show_estimate(plan, len(slots), args.json)
        return 0

    store.save_study(table.name, plan.study)
    for key in (key for job in plan.jobs for key in job.test_cfgs):
        store.set_failure(key, None)
    if args.slurm is not None and plan.jobs:
        launch.run_on_slurm(plan.jobs, options.parse_pairs(args.slurm))
    else:
        launch.run_locally(plan.jobs, slots)
    if args.retime and plan.splits:
        retime(plan, rows, store)
    _show(write_table(table, store, plan.splits[0].test if plan.splits else None), args)
    return options.PARTLY_DONE if any(job.unfinished() for job in plan.jobs) else 0


def _table(args: argparse.Namespace) -> int:
    from mmfire.experiments.output import write_table
    from mmfire.experiments.store import Store
    from mmfire.experiments.table_config import load_table

    _show(write_table(load_table(args.table), Store(args.work_dir)), args)
    return 0


def _show(summary: dict[str, Any], args: argparse.Namespace) -> None:
    folder = args.work_dir / summary["table"]
    print(json.dumps(summary) if args.json else (folder / "table.md").read_text(encoding="utf-8"))
    logger.info("Written to %s", folder)


def _show_estimate(plan: "Plan", slots: int, as_json: bool) -> None:
    from mmfire.experiments.plan import estimate

    if not plan.splits:  # a smoke model's time goes with the length of the clips
        names = [{"name": job.label, "seconds": None} for job in plan.jobs]
        lines = "\n".join(job.label for job in plan.jobs)
        print(json.dumps({"jobs": names, "seconds": None}) if as_json else lines)
        return
    seconds = [round(one) for one in estimate(plan)]
    total = sum(seconds) // slots
    if as_json:
        jobs = [
            {"name": job.label, "seconds": s} for job, s in zip(plan.jobs, seconds, strict=True)
        ]
        print(json.dumps({"jobs": jobs, "seconds": total}))
        return
    for job, own in zip(plan.jobs, seconds, strict=True):
        print(f"{timedelta(seconds=own)}  {job.label}")
    print(f"About {timedelta(seconds=total)} in all on this machine, {slots} at a time")
