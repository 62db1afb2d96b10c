# The SVM on towers that take one picture a minute. In mmfire 0.2.0, the improved recipe also used
# bagging.

title = "Smoke on tower sequences"
kind = "clips"
options = {"data.pace": "slow"}
recipe_0_2_0 = {"train_cfg.bagging": True}
rows = [
    dict(name="Paper's method", config="../smoke/gmfoa_svm.py"),
    dict(name="Improved", config="../smoke/gmfoa_svm_plus.py"),
    dict(name="Improved, 0.2.0 recipe", config="../smoke/gmfoa_svm_plus.py", options=recipe_0_2_0),
    dict(
        name="Improved, no distant clips",
        config="../smoke/gmfoa_svm_plus.py",
        options={"train_cfg.distant": False},
    ),
]
