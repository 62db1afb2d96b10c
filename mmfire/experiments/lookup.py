"""Finding a row's records, or why it has none."""

from typing import NamedTuple

from mmfire.experiments.code_version import is_current
from mmfire.experiments.store import Record, Store
from mmfire.experiments.study import Study
from mmfire.experiments.table_config import Row


class Found(NamedTuple):
    """There are records only if every one of the row's folds and seeds has one."""

    status: str  # ok, missing, stale, failed, or, for a published row, outdated
    records: list[Record]
    cause: str | None = None


def find_records(row: Row, study: Study | None, store: Store, published: bool) -> Found:
    if study is None:
        return Found("missing", [])
    keys = [run.key for run in study.runs(row)]
    current = {key: record for key in keys if (record := store.current_record(key))}
    if len(current) == len(keys):
        return Found("ok", list(current.values()))
    earlier_keys = study.keys.get(row.name, [])
    earlier = [record for key in earlier_keys if (record := store.record(key))]
    if published and earlier and len(earlier) == len(earlier_keys):
        return Found("outdated", earlier)
    if causes := [cause for key in keys if key not in current and (cause := store.failure(key))]:
        return Found("failed", [], causes[0])
    stale = keys != earlier_keys or not all(is_current(record["code"]) for record in earlier)
    return Found("stale" if stale and earlier else "missing", [])
