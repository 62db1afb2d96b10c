# MS-FRCNN as the paper's text has it: PAM inside the RPN, so the RoI head reads plain features.

_base_ = "../msfrcnn_r50_fpn_pam.py"

model = dict(
    neck=_base_.model.neck[:1],
    rpn_head=dict(type="AttentiveRPNHead", attention=_base_.model.neck[1]),
)
