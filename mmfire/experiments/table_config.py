"""A table's config: its rows, and which of them to compare."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from mmfire.errors import MmfireError
from mmfire.training.config import read_config


@dataclass(frozen=True)
class Row:
    name: str
    config: Path
    paper_ap50: float | None = None


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    rows: tuple[Row, ...]
    contrasts: tuple[tuple[str, str], ...]
    folds: int | None

    def chosen(self, names: Iterable[str]) -> tuple[Row, ...]:
        """The rows with these names, in any case; with no names, all of them."""
        rows = {row.name.casefold(): row for row in self.rows}
        try:
            return tuple(rows[name.casefold()] for name in names) or self.rows
        except KeyError as error:
            known = "; ".join(row.name for row in self.rows)
            raise MmfireError(f"{self.name} has no row {error}. Its rows: {known}") from None


def load_table(path: Path) -> Table:
    cfg = read_config(path, None, imports=False)
    try:
        rows = tuple(_located(Row(**row), path) for row in cfg.rows)
        contrasts = tuple((first, second) for first, second in cfg.get("contrasts", ()))
    except (AttributeError, TypeError, ValueError) as error:
        raise MmfireError(
            f"{path} needs `rows`, each dict(name=..., config=...), and pairs of names as "
            f"`contrasts`: {error}"
        ) from error
    if len({row.name.casefold() for row in rows}) != len(rows) or not rows:
        raise MmfireError(f"{path} needs at least one row, and a different name for each")
    table = Table(path.stem, cfg.get("title", path.stem), rows, (), cfg.get("folds"))
    pairs = tuple((first.name, second.name) for first, second in map(table.chosen, contrasts))
    return replace(table, contrasts=pairs)


def _located(row: Row, table: Path) -> Row:
    """A row's config is relative to the table's file, as `_base_` is, or to the current folder."""
    beside = table.parent / row.config
    return replace(row, config=(beside if beside.exists() else Path(row.config)).resolve())
