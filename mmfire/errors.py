"""The errors that a user can put right, and their messages.

The command line prints these errors without a traceback. A message shows no password, and one about
a missing package says what to install.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

# pathlib turns the two slashes after the scheme into one, and on Windows into a backslash.
_SCHEME = r"[A-Za-z0-9]{2}:[/\\]{1,2}"
_USER = rf"{_SCHEME}[^\s:/\\]*:"
_USER_PASSWORD = re.compile(rf"({_USER})\S+@")
_QUERY_PASSWORD = re.compile(r"(?i)([?&;_/](?:pass(?:word|wd)?|pwd|loginpas|secret)=)[^\s&'\"]+")

# The extras of pyproject.toml, by the modules that they install.
EXTRAS = {
    **dict.fromkeys(["torch", "torchvision", "mmcv", "mmdet", "mmengine"], "train"),
    **dict.fromkeys(["timm", "huggingface_hub", "nncf", "onnx", "google"], "openmmlab"),
    **dict.fromkeys(["numba", "sklearn", "scipy"], "svm"),
    "rasterio": "terrain",
}
_NETWORKS = (
    "Training, tables and export need it. So does the first use of a network's model.pth, which "
    "converts it; a model that was saved with `mmfire export` runs without it"
)
_USES = {
    "train": _NETWORKS,
    "openmmlab": _NETWORKS,
    "svm": "The GMFOA-SVM smoke models need it",
    "terrain": "Reading a terrain model (--dem) needs it",
}


class MmfireError(Exception):
    """Bad input or a failed run. The message names the cause."""


class DataError(MmfireError):
    """A data set or a label file cannot be used."""


class UnreadableImageError(MmfireError):
    """A file cannot be decoded as a picture."""


class UnsupportedImageError(MmfireError):
    """A picture that the model cannot judge, such as a thermal photo."""


class ModelError(MmfireError):
    """A model file, a checkpoint or pretrained weights cannot be loaded."""


class TrainingError(MmfireError):
    """A training run cannot start or go on."""


def hide_passwords(text: str, arguments: Iterable[str] = ()) -> str:
    """Replace the password of each URL in `text` with three stars.

    A password that contains spaces is found only if its URL is one of `arguments`.
    """
    for argument in arguments:
        if url := re.search(rf"{_USER}(.+)@", argument):
            text = text.replace(f":{url[1]}@", ":***@")
    return _QUERY_PASSWORD.sub(r"\1***", _USER_PASSWORD.sub(r"\1***@", text))


@contextmanager
def explaining_missing_extras() -> Iterator[None]:
    """Turn a failed import of an optional package into an MmfireError that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (extra := EXTRAS.get(error.name or "")) is None:
            raise
        if extra == "openmmlab" and not find_spec("mmcv"):
            extra = "train"  # which must not be advised where it would overwrite a compiled mmcv
        raise MmfireError(
            f"the package {error.name} is not installed. {_USES[extra]}. "
            f'To install it, run this in the folder of mmfire\'s source: pip install ".[{extra}]"'
        ) from error
