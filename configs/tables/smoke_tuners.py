# The smoke paper's Tables 4 and 5. Its figures are the means of its four and its two clips.

title = "The three tuners"
kind = "clips"
options = {"data.pace": "video"}
rows = [
    dict(
        name=tuner,
        config="../smoke/gmfoa_svm.py",
        options={"train_cfg.tuning.optimiser": tuner},
        paper={"recognition": sum(recognition) / 4, "false alerts": sum(false_alerts) / 2},
    )
    for tuner, recognition, false_alerts in [
        ("GMFOA", (0.9231, 0.9331, 0.9034, 0.9145), (0.1322, 0.1476)),
        ("IMFOA", (0.9216, 0.9252, 0.9027, 0.9123), (0.1439, 0.1589)),
        ("TsPSO", (0.9132, 0.9164, 0.8969, 0.9013), (0.2014, 0.2427)),
    ]
]
