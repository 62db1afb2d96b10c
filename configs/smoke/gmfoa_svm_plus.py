# The improved SVM: the paper's pipeline, with additions that lower its false alerts on new scenes.

_base_ = "gmfoa_svm.py"

model = dict(
    step=0.1,
    steady=("exposure", "shake"),
    motion="L",
    lag=20,
    least_motion=0.15,
    kernels=dict(cues="rbf"),
    persistence=8,
    spread=3,
    still_rim=True,
    slow=dict(lag=8, persistence=2, spread=2),
)
train_cfg = dict(
    tuning=dict(weights=True),
    mining=dict(hard_share=0.5, sure_share=0.4),
    disturb=True,
    distant=True,
    false_alert_cost=2,
)
