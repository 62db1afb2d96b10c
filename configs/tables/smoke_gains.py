# What each addition to the paper's method is worth. Each "No ..." row leaves one addition out of
# the recipe of mmfire 0.2.0, which is gmfoa_svm_plus.py with bagging.

title = "The improved SVM, and what each addition is worth"
kind = "clips"
options = {"data.pace": "video"}
recipe_0_2_0 = {"train_cfg.bagging": True}
cues = ["change", "colour", "contrast", "drift", "surroundings"]
without = {
    "cues": {"model.kernels.cues": None},
    "colour and contrast": {"model.cues": ["change", "drift", "surroundings"]},
    "drift": {"model.cues": [name for name in cues if name != "drift"]},
    "surroundings": {"model.cues": [name for name in cues if name != "surroundings"]},
    "lagged motion": {"model.motion": "V|G"},
    "distant smoke": {"model.lag": 8, "train_cfg.distant": False},
    "mining": {"train_cfg.mining": None},
    "bagging, no still rim": {"train_cfg.bagging": False, "model.still_rim": False},
    "persistence": {"model.persistence": 1},
    "stabilisation": {"model.steady": (), "train_cfg.disturb": False},
}
rows = [
    dict(name="Paper's method", config="../smoke/gmfoa_svm.py"),
    dict(name="Improved", config="../smoke/gmfoa_svm_plus.py"),
    dict(name="Improved, 0.2.0 recipe", config="../smoke/gmfoa_svm_plus.py", options=recipe_0_2_0),
] + [
    dict(name=f"No {name}", config="../smoke/gmfoa_svm_plus.py", options=recipe_0_2_0 | change)
    for name, change in without.items()
]
