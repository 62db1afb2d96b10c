"""The network parts that mmfire adds to MMDetection's registries."""

from mmfire.models.attention import CBAM, PAM, SAM, SE
from mmfire.models.backbone import TimmBackbone
from mmfire.models.preprocessor import FramePreprocessor
from mmfire.models.roi_extractor import GatherRoIExtractor

__all__ = ["CBAM", "PAM", "SAM", "SE", "FramePreprocessor", "GatherRoIExtractor", "TimmBackbone"]
