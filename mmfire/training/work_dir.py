"""The files of a run, and the rules that keep one run from harming another."""

import json
import logging
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from mmengine.config import Config

from mmfire.errors import TrainingError
from mmfire.files import copy_file, write_text
from mmfire.model_file.storage import ModelFile, as_tensors

logger = logging.getLogger(__name__)

RUN_FORMAT_VERSION = 1


class WorkDir:
    """The paths in a run's work directory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / "model.pth"
        self.checkpoint = path / "checkpoint.pth"
        self.config = path / "resolved_config.py"
        self.split = path / "split.json"
        self.plot = path / "precision_recall.png"
        self.record = path / "run.json"  # written last, so a run that has it is finished
        self.claimed = False

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other trainings out. The operating system ends the lock if the process is killed."""
        self.path.mkdir(parents=True, exist_ok=True)
        file = self.path / ".training.lock"
        lock = FileLock(file)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise TrainingError(
                f"another training is running in {self.path}. Wait, or use another --work-dir"
            ) from None
        try:
            yield
        finally:
            with suppress(OSError):  # Windows does not delete an open file
                file.unlink()
            lock.release()

    def claim(self, cfg: Config, resumed: bool = False, inputs: Collection[Path] = ()) -> None:
        """Make this the folder of the run `cfg`, unless that was done already.

        Call it once the run is known to work, so that a mistake disturbs no earlier run. An earlier
        run moves into a subfolder. Those of its files that are `inputs` of the new run are copied
        instead, because the new run reads them again when it is resumed.
        """
        if self.claimed:
            return
        for file in self.path.glob(".*.pth.*.partial"):  # a kill during a save leaves one
            file.unlink()
        if not resumed and (self.model.exists() or self.checkpoint.exists()):
            self._set_earlier_run_aside(inputs)
        write_text(self.config, Config(cfg.to_dict()).pretty_text)
        self.claimed = True

    def earlier_model(self) -> Path | None:
        """Return the model of the run that was set aside last, if there is one."""
        models = self.path.glob(f"earlier_*/{self.model.name}")
        return max(models, key=lambda file: file.parent.stat().st_mtime_ns, default=None)

    def read_record(self) -> dict[str, Any] | None:
        """Return the content of run.json, or None if there is no such file."""
        if not self.record.is_file():
            return None
        try:
            record = json.loads(self.record.read_bytes())
        except ValueError as error:
            raise TrainingError(f"{self.record} is damaged: {error}") from error
        if record.get("version") != RUN_FORMAT_VERSION:
            raise TrainingError(f"{self.record} has an unknown format version; upgrade mmfire")
        return record

    def read_checkpoint(self, identity: Mapping[str, str]) -> ModelFile:
        """Return the checkpoint, with tensors for its arrays. It must be of this same run."""
        saved = ModelFile.load(self.checkpoint)
        weights, progress = as_tensors((saved.weights, saved.progress or {}))
        _require_same_run(self.checkpoint, progress.get("identity", {}), identity)
        return ModelFile(saved.card, weights, progress)

    def finished_record(self, identity: Mapping[str, str]) -> dict[str, Any] | None:
        """Return the record of this same run, if there is nothing left to resume."""
        record = self.read_record() if self.model.exists() else None
        if record:
            _require_same_run(self.path, record["identity"], identity)
            logger.info("The run in %s is already finished.", self.path)
        return record

    def _set_earlier_run_aside(self, inputs: Collection[Path]) -> None:
        prefix = time.strftime("earlier_%Y%m%d_%H%M%S_")
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=self.path))
        files = self.model, self.record, self.checkpoint, self.config, self.split, self.plot
        for file in filter(Path.is_file, files):
            if any(is_same_file(file, other) for other in inputs):
                copy_file(file, folder / file.name)
            else:
                file.rename(folder / file.name)
        logger.info("The earlier run in this folder is now in %s", folder)


def is_same_file(first: Path, second: Path) -> bool:
    """Return whether two paths lead to the same place. The file need not exist."""
    return first.resolve() == second.resolve()


def _require_same_run(path: Path, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse to resume the run at `path` if its identity differs from the present one."""
    if changed := [name for name in now if before.get(name) != now[name]]:
        raise TrainingError(f"cannot resume {path}: that run had other {', '.join(changed)}")
