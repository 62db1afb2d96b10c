"""All that makes stock OpenMMLab run on today's torch without a compiler.

mmcv-lite is mmcv without its compiled module, `mmcv._ext`. `install` supplies that module in
Python, so mmcv's and MMDetection's own code runs unchanged on top of it.
"""

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def install() -> None:
    """Must run before `mmdet.models` or `mmdet.apis` is imported. Imports nothing itself."""
    if not any(isinstance(finder, _StandIn) for finder in sys.meta_path):
        sys.meta_path.append(_StandIn())  # last, so that a compiled mmcv is found first


class _StandIn(MetaPathFinder, Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname == "mmcv._ext" else None

    def exec_module(self, module: ModuleType) -> None:
        supplied = importlib.import_module("mmfire.compat.ops").OPS
        vars(module).update(supplied, __getattr__=_missing_op)


def _missing_op(name: str) -> Callable[..., Any]:
    """mmcv checks at import that every op exists, so the error waits until one is called."""
    if name.startswith("__"):
        raise AttributeError(name)

    def op(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(
            f"the mmcv op {name!r} is not among those that mmfire supplies; it needs compiled mmcv"
        )

    return op
