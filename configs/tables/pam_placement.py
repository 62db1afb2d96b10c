# The paper's text puts PAM in the RPN; mmfire's default puts it on the pyramid.

title = "Where PAM sits"
rows = [
    dict(name="On the pyramid", config="../msfrcnn_r50_fpn_pam.py"),
    dict(name="In the RPN", config="../ablation/pam_in_rpn.py"),
]
contrasts = [("On the pyramid", "In the RPN")]
