# The smoke paper's Table 3.

title = "The four kernel methods"
kind = "clips"
options = {"data.pace": "video"}
rows = [
    dict(
        name=name,
        config="../smoke/gmfoa_svm.py",
        options={"model.kernels": dict(vlbp=vlbp, hog=hog)},
        paper={"recognition, forest": forest, "recognition, town": town},
    )
    for name, vlbp, hog, forest, town in [
        ("1: RBF + RBF", "rbf", "rbf", 0.9266, 0.9138),
        ("2: RBF + sigmoid", "rbf", "sigmoid", 0.9079, 0.8991),
        ("3: sigmoid + sigmoid", "sigmoid", "sigmoid", 0.8943, 0.8926),
        ("4: RBF on VLBP alone", "rbf", None, 0.8768, 0.8421),
    ]
]
