"""The modules that mmfire adds to MMDetection's registries."""

from mmfire.compat.compiled import fill_gaps
from mmfire.models.anchor_free_head import GaussianAnchorFreeHead
from mmfire.models.attention import CBAM, PAM, SAM, SE
from mmfire.models.backbones import InceptionV3Backbone, TimmBackbone
from mmfire.models.compact import CompactDetector
from mmfire.models.necks import EachLevel, MergingNeck
from mmfire.models.preprocessor import FramePreprocessor
from mmfire.models.proposal_network import FlameProposalNetwork
from mmfire.models.roi_extractor import GatherRoIExtractor
from mmfire.models.rpn import AttentiveRPNHead, GuidedRPNHead, RankingAssigner
from mmfire.models.transformer import PatchNeck, TimmTransformer
from mmfire.models.yolov4 import CSPDarknet53, YOLOv4Head, YOLOv4Neck

__all__ = [
    "CBAM",
    "PAM",
    "SAM",
    "SE",
    "AttentiveRPNHead",
    "CSPDarknet53",
    "CompactDetector",
    "EachLevel",
    "FlameProposalNetwork",
    "FramePreprocessor",
    "GatherRoIExtractor",
    "GaussianAnchorFreeHead",
    "GuidedRPNHead",
    "InceptionV3Backbone",
    "MergingNeck",
    "PatchNeck",
    "RankingAssigner",
    "TimmBackbone",
    "TimmTransformer",
    "YOLOv4Head",
    "YOLOv4Neck",
]

fill_gaps()
