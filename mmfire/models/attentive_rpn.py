"""An RPN with attention on its input alone, which is where the MS-FRCNN paper's text puts PAM."""

from collections.abc import Sequence
from typing import Any

from mmdet.models import RPNHead
from mmdet.registry import MODELS
from torch import Tensor


@MODELS.register_module()
class AttentiveRPNHead(RPNHead):
    def __init__(self, attention: dict, **options: Any) -> None:
        super().__init__(**options)
        self.attention = MODELS.build(attention)

    def forward(self, features: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        return super().forward(self.attention(features))
