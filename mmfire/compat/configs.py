"""Making `_base_ = 'mmdet::...'` work: mmengine finds packages with the removed pkg_resources."""

from importlib.util import find_spec
from pathlib import Path

from mmengine.config import config as config_module


def allow_package_configs() -> None:
    config_module.is_installed = lambda package: find_spec(package) is not None
    config_module.get_installed_path = _package_folder


def _package_folder(package: str) -> str:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{package} is not installed")
    return str(Path(spec.origin).parent)
