"""Figures for a person to look at: precision-recall plots, and a contact sheet of labels."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from mmfire.data.dataset import Dataset, Sample
from mmfire.evaluation.metrics import RECALLS
from mmfire.files import atomic_write
from mmfire.inference.drawing import draw_truth
from mmfire.media.images import read_image, write_image
from mmfire.parallel import parallel_map

COLOURS = list(TABLEAU_COLORS)

_COLUMNS, _MOST, _CELL, _GAP = 4, 24, 480, 6


def plot_precision_recall(curves: Mapping[str, np.ndarray], title: str, path: Path) -> None:
    """One line for each named precision curve at IoU 0.5."""
    with legend_plot(title, path) as axes:
        axes.set_prop_cycle(cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS))
        for name, curve in curves.items():
            label = f"{name} (AP50 {100 * curve.mean():.1f})"
            axes.plot(RECALLS, curve, drawstyle="steps-pre", label=label)
        axes.set(xlabel="Recall", ylabel="Precision at IoU 0.5", xlim=(0, 1), ylim=(0, 1.02))


@contextmanager
def legend_plot(title: str, path: Path) -> Iterator[Axes]:
    """Axes to draw on, saved as a PNG with a legend of their lines beside them."""
    figure = Figure(figsize=(8.5, 4.8), layout="constrained")
    axes = figure.subplots()
    axes.grid(alpha=0.3)
    yield axes
    labels = [str(line.get_label()) for line in axes.lines]
    legend = figure.legend(axes.lines, labels, loc="outside right center", fontsize="small")
    for text in (figure.suptitle(title), *legend.get_texts()):
        text.set_parse_math(False)  # a user's name may hold dollar signs
    save_figure(figure, path)


def save_figure(figure: Figure, path: Path) -> None:
    """Write the figure atomically as a PNG file."""
    with atomic_write(path) as stream:
        figure.savefig(stream, format="png", dpi=120)


def write_contact_sheet(dataset: Dataset, path: Path) -> None:
    """Draw the first image of each class, and others spread evenly through the data set."""
    firsts = {
        label: i
        for i, sample in reversed([*enumerate(dataset.samples)])
        for label in sample.labels.tolist()
    }
    spread = np.linspace(0, len(dataset), max(1, _MOST - len(firsts)), endpoint=False, dtype=int)
    chosen = sorted([*dict.fromkeys([*firsts.values(), *spread.tolist()])][:_MOST])

    def picture(sample: Sample) -> np.ndarray:
        pixels = read_image(sample.path, _CELL)
        boxes = sample.boxes * np.tile(
            np.divide(pixels.shape[1::-1], (sample.width, sample.height)), 2
        )
        return draw_truth(pixels, boxes, [dataset.classes[i] for i in sample.labels], sample.name)

    pictures = list(parallel_map(picture, dataset.subset(chosen).samples))
    height, width = np.max([tile.shape[:2] for tile in pictures], axis=0) + _GAP
    rows, columns = -(-len(pictures) // _COLUMNS), min(_COLUMNS, len(pictures))
    canvas = np.full((rows * height, columns * width, 3), 255, np.uint8)
    for number, tile in enumerate(pictures):
        y, x = number // _COLUMNS * height, number % _COLUMNS * width
        canvas[y : y + len(tile), x : x + tile.shape[1]] = tile
    write_image(path, canvas)
