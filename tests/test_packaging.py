import ast
import json
import os
import subprocess
import sys
import tarfile
import zipfile
from importlib.metadata import PathDistribution, packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mmfire import errors
from mmfire.errors import EXTRAS, MmfireError, explaining_missing_extras
from tests.helpers import ROOT

TRAIN = """
import sys
import mmfire
from mmfire.cli import main
assert mmfire.__file__.startswith(sys.argv[1])
short = ["train_cfg.max_iters=2", "train_dataloader.batch_size=2"]
assert main(["train", "compact_finetune", "--data", sys.argv[2], "--cfg-options", *short]) == 0
assert main(["table", "ablation", "--json"]) == 0
"""

WITHOUT_EXTRAS = """
import runpy
import sys
from importlib.machinery import PathFinder
from mmfire.errors import EXTRAS

class Hiding(PathFinder):
    @classmethod
    def find_spec(cls, name, *args):
        return None if name in EXTRAS else super().find_spec(name, *args)

sys.meta_path[sys.meta_path.index(PathFinder)] = Hiding
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def build(target, source, folder):
    command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", folder]
    subprocess.run(command, cwd=source, check=True)
    return next(folder.glob("mmfire-*"))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Unpacked, and built from the sdist, so that a file which either leaves out is missed."""
    sdist, folder = tmp_path_factory.mktemp("sdist"), tmp_path_factory.mktemp("wheel")
    with tarfile.open(build("sdist", ROOT, sdist)) as archive:
        archive.extractall(sdist / "source", filter="data")
    with zipfile.ZipFile(build("wheel", next((sdist / "source").iterdir()), folder)) as archive:
        archive.extractall(folder / "unpacked")
    return folder / "unpacked"


def distribution(wheel):
    return PathDistribution(next(wheel.glob("*.dist-info")))


def required(wheel, extra=""):
    requirements = map(Requirement, distribution(wheel).requires)
    return {r.name for r in requirements if not r.marker or r.marker.evaluate({"extra": extra})}


def run_python(wheel, folder, *arguments):
    variables = os.environ | {"PYTHONPATH": str(wheel), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-c", *arguments]
    return subprocess.check_output(command, cwd=folder, env=variables, text=True)


def test_the_wheel_detects_watches_and_evaluates_without_any_extra(wheel, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))  # without converted models
    run_python(wheel, tmp_path, WITHOUT_EXTRAS, ROOT / "tests" / "use_light_install.py")
    assert (tmp_path / "curve.png").is_file()


def test_the_wheel_trains_and_gives_tables_from_another_folder(wheel, scenes, tmp_path):
    printed = run_python(wheel, tmp_path, TRAIN, wheel, scenes)
    assert (tmp_path / "work_dirs" / "compact_finetune" / "model.pth").is_file()
    table = json.loads(printed[printed.index("\n{") :])
    assert table["rows"] and all(0 < row["ap50"] <= 1 for row in table["rows"])


def test_the_wheel_holds_the_pages_and_all_licences_but_no_runs(wheel):
    def pages(root):
        files = (root / "mmfire").rglob("*")
        return {file.relative_to(root) for file in files if file.suffix in (".html", ".js", ".css")}

    assert pages(wheel) == pages(ROOT) != set()
    assert not any("runs" in file.parts for file in distribution(wheel).files)
    assert not list(wheel.rglob("*.jpg"))
    metadata = distribution(wheel).metadata
    licences = [*(ROOT / "mmfire").rglob("LICENSE*"), ROOT / "mmfire" / "bundled" / "TERMS.md"]
    expected = {"LICENSE", *(file.relative_to(ROOT).as_posix() for file in licences)}
    assert set(metadata.get_all("License-File")) == expected
    assert "NonCommercial" in metadata["License-Expression"]


def test_what_is_imported_is_what_is_declared(wheel):
    imported = set()
    for file in wheel.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    imported -= {*sys.stdlib_module_names, "mmfire", "submitit"}
    imported |= {"nncf", "openvino", "setuptools"}  # by name, and by mmengine
    providers = packages_distributions()

    def packages(modules):
        return {canonicalize_name(name) for module in modules for name in providers[module]}

    assert packages(imported) == required(wheel, "train") - {"ml-dtypes"}
    assert packages(imported - {*EXTRAS, "setuptools"}) == required(wheel)
    for module, extra in EXTRAS.items():
        assert packages([module]) <= required(wheel, extra)


def test_only_the_train_extra_would_overwrite_a_part_of_openmmlab(wheel):
    harmful = {"mmcv-lite", "mmengine", "mmdet", "torch", "torchvision", "opencv-python-headless"}
    assert not harmful & required(wheel, "openmmlab")
    assert harmful - required(wheel, "train") == {"opencv-python-headless"}


@pytest.mark.parametrize(
    ("module", "has_mmcv", "extra"),
    [("torch", False, "train"), ("timm", False, "train"), ("timm", True, "openmmlab")],
)
def test_a_missing_package_is_explained(module, has_mmcv, extra, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda _: has_mmcv)
    advice = rf'{module} is not installed.*model\.pth.*pip install "\.\[{extra}\]"'
    with pytest.raises(MmfireError, match=advice), explaining_missing_extras():
        raise ModuleNotFoundError(name=module)


def test_a_missing_module_of_the_users_is_not_blamed_on_an_extra():
    with pytest.raises(ModuleNotFoundError), explaining_missing_extras():
        import my_own_head  # noqa: F401
