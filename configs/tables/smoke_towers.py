# Both smoke models on towers that take a picture a minute.

title = "Smoke on tower sequences"
kind = "clips"
options = {"data.pace": "slow"}
rows = [
    dict(name="Paper's method", config="../smoke/gmfoa_svm.py"),
    dict(name="Recommended", config="../smoke/gmfoa_svm_plus.py"),
]
