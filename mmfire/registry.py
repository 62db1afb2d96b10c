"""Importing this module adds everything of mmfire's to MMDetection's registries."""

from mmfire import models
from mmfire.training import checkpoints, datasets, loop, watch

__all__ = ["checkpoints", "datasets", "loop", "models", "watch"]
