"""A study is a table's data, folds, seeds and options. With a row's config it names each run."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from mmengine.config import Config

from mmfire.digests import digest
from mmfire.experiments.table_config import Row
from mmfire.training.config import load_config
from mmfire.training.identity import settings_identity


@dataclass(frozen=True)
class Run:
    """One row on one fold with one seed. Rows with the same `weights_key` train once."""

    row: Row
    fold: int
    seed: int
    cfg: Config
    weights_key: str
    key: str


@dataclass(frozen=True)
class Study:
    data: list[str]  # the names of the sources
    synthetic: bool
    folds: list[dict[str, Any]]  # for each, the digest of its data and a summary of its split
    seeds: list[int]
    options: dict[str, Any]  # changes to every row's config
    keys: dict[str, list[str]] = field(default_factory=dict)  # each row's, when last compared

    def runs(self, row: Row, imports: bool = False) -> Iterator[Run]:
        """By seed, then by fold. A key covers the data, so other data can never fill a row."""
        base = load_config(row.config, {**row.options, **self.options}, imports)
        for seed in self.seeds:
            for number, fold in enumerate(self.folds):
                cfg = Config(base.to_dict())
                cfg.randomness.seed = seed
                weights_key = digest([settings_identity(cfg), fold["digest"]])
                key = digest([weights_key, cfg.model.get("test_cfg")])
                yield Run(row, number, seed, cfg, weights_key, key)
