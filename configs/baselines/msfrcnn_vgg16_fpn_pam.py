# MS-FRCNN on VGG-16.

_base_ = "../msfrcnn_r50_fpn_pam.py"

model = dict(
    backbone=dict(name="vgg16.tv_in1k", out_indices=(2, 3, 4, 5)),
)
_base_.model.neck[0].in_channels = [256, 512, 512, 512]
optim_wrapper = dict(optimizer=dict(lr=1e-4))  # VGG has no batch norm
