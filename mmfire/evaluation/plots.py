"""The precision-recall plot."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mmfire.evaluation.metrics import RECALLS
from mmfire.files import atomic_write


def plot_precision_recall(curves: Mapping[str, np.ndarray], title: str, path: Path) -> None:
    """One line for each named precision curve at IoU 0.5."""
    figure = Figure(figsize=(5.5, 4.5), layout="constrained")
    axes = figure.subplots()
    lines = [axes.plot(RECALLS, curve, drawstyle="steps-pre")[0] for curve in curves.values()]
    labels = [f"{name} (AP50 {100 * curve.mean():.1f})" for name, curve in curves.items()]
    axes.set(xlabel="Recall", ylabel="Precision at IoU 0.5", xlim=(0, 1), ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    texts = [axes.set_title(title), *axes.legend(lines, labels, loc="lower left").get_texts()]
    for text in texts:
        text.set_parse_math(False)  # a user's name may hold dollar signs
    with atomic_write(path) as stream:
        figure.savefig(stream, format="png", dpi=150)
