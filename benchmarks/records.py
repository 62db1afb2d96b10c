"""A benchmark's record, written as each of its figures arrives."""

import json
from pathlib import Path

from mmfire.files import write_json

RESULTS = Path(__file__).parent / "results"
CONFIGS = Path(__file__).parent.parent / "configs"


def fill_record(record, measure, names, every):
    """Measure `names` again or, with none given, those of `every` that the record lacks."""
    path = RESULTS / f"{record}.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    for name in names or [name for name in every if name not in results]:
        results[name] = measure(name)
        print(name, results[name], flush=True)
        write_json(path, results)
