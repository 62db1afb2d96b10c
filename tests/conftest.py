import pytest

from mmfire.data.synthetic import write_scenes
from tests.helpers import TINY_CONFIG, run


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("data") / "scenes", count=30)


@pytest.fixture(scope="session")
def trained(scenes, tmp_path_factory):
    """The work directory of a tiny model that has learnt the synthetic scenes."""
    work_dir = tmp_path_factory.mktemp("trained")
    assert run("train", TINY_CONFIG, "--data", scenes, "--work-dir", work_dir) == 0
    return work_dir


@pytest.fixture(scope="session")
def model_path(trained):
    return trained / "model.pth"


@pytest.fixture(scope="session")
def detector(model_path):
    from mmfire import Detector

    return Detector(model_path, precision="fp32")
