"""From a model file to an MMDetection model."""

from mmdet.registry import MODELS
from mmengine.config import ConfigDict
from mmengine.model import BaseModel
from mmengine.registry import DefaultScope

from mmfire.errors import ModelError
from mmfire.model_file import ModelFile
from mmfire.models.safe_config import safe_config


def build_model(model: ModelFile) -> BaseModel:
    """The detector with its weights, on the CPU, in evaluation mode."""
    config = ConfigDict(safe_config(model.card.config))
    try:
        with DefaultScope.overwrite_default_scope("mmdet"):
            detector = MODELS.build(config)
        detector.load_state_dict(model.weights)
    except (RuntimeError, TypeError, ValueError, KeyError, AttributeError, AssertionError) as error:
        raise ModelError(f"the weights and the config do not fit: {str(error)[:400]}") from error
    return detector.eval()
