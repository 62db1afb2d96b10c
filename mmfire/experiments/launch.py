"""Running jobs, each in a process of its own, so that not even a crash stops the rest."""

import logging
import multiprocessing
import os
from collections.abc import Mapping, Sequence
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

import torch

from mmfire.errors import MmfireError
from mmfire.experiments.job import Job, run_job

logger = logging.getLogger(__name__)

_SLURM_DEFAULTS = {"timeout_min": 240, "cpus_per_task": 4}


def local_slots(gpus: Sequence[str]) -> list[str | None]:
    """One for each GPU named, or else for each that is visible; without any, one for the CPU."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = torch.cuda.device_count()
    ids = visible.split(",")[:count] if visible else [str(number) for number in range(count)]
    if unknown := [gpu for gpu in gpus if not gpu.isdigit() or int(gpu) >= count]:
        raise MmfireError(f"there is no GPU {unknown[0]}; this machine shows {count}")
    return [ids[int(gpu)] for gpu in gpus] or [*ids] or [None]


def run_locally(jobs: Sequence[Job], slots: Sequence[str | None]) -> None:
    waiting, free = list(enumerate(jobs, 1)), list(slots)
    running: dict[Any, tuple[BaseProcess, Job, str | None]] = {}
    try:
        while waiting or running:
            while waiting and free:
                (number, job), slot = waiting.pop(0), free.pop(0)
                logger.info("[%d/%d] %s; progress in %s", number, len(jobs), job.label, job.log)
                started = multiprocessing.get_context("spawn").Process(
                    target=run_job, args=(job, slot)
                )
                started.start()
                running[started.sentinel] = started, job, slot
            for sentinel in wait(list(running)):
                process, job, slot = running.pop(sentinel)
                process.join()
                _note_outcome(job, f"its process ended with code {process.exitcode}")
                free.append(slot)
    finally:
        for process, _, _ in running.values():
            process.terminate()


def run_on_slurm(jobs: Sequence[Job], parameters: Mapping[str, Any]) -> None:
    """Submit one job array, with submitit's `parameters`, and wait for it."""
    try:
        import submitit
    except ImportError as error:
        raise MmfireError("--slurm needs submitit: pip install submitit") from error
    try:
        executor = submitit.AutoExecutor(jobs[0].store.run_folder("slurm"), cluster="slurm")
        executor.update_parameters(**{"name": "mmfire", **_SLURM_DEFAULTS, **parameters})
        submitted = executor.map_array(run_job, jobs)
    except (RuntimeError, NameError, ValueError, AssertionError) as error:
        raise MmfireError(f"the jobs could not be submitted to Slurm: {error}") from error
    logger.info("Submitted %d jobs to Slurm, the first as %s", len(jobs), submitted[0].job_id)
    for job, handle in zip(jobs, submitted, strict=True):
        handle.wait()
        _note_outcome(job, f"Slurm job {handle.job_id} ended as {handle.state}")


def _note_outcome(job: Job, ending: str) -> None:
    for key in job.unfinished():
        cause = job.store.failure(key) or ending
        job.store.set_failure(key, cause)
        logger.error("FAILED: %s: %s (see %s)", job.label, cause, job.log)
