"""YOLOv4 (Bochkovskiy, Wang and Liao, 2020), which MMDetection lacks."""

from mmfire.models.yolov4.backbone import CSPDarknet53
from mmfire.models.yolov4.head import YOLOv4Head
from mmfire.models.yolov4.neck import YOLOv4Neck

__all__ = ["CSPDarknet53", "YOLOv4Head", "YOLOv4Neck"]
