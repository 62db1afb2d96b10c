"""Convolution, batch norm and activation, in YOLOv4's two flavours."""

from torch import nn


def mish_conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return _conv(inputs, outputs, kernel, stride, nn.Mish(inplace=True))


def leaky_conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return _conv(inputs, outputs, kernel, stride, nn.LeakyReLU(0.1, inplace=True))


def _conv(inputs: int, outputs: int, kernel: int, stride: int, act: nn.Module) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs, momentum=0.03), act)
