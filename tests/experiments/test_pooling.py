import numpy as np
import pytest

from mmfire.data.dataset import Dataset
from mmfire.evaluation.metrics import Evaluation
from mmfire.experiments.kinds import load_table
from mmfire.experiments.pooling import Pooled, bootstrap_ap50, interval, pack_frames
from mmfire.experiments.store import Study
from mmfire.inference.result import Detections
from tests.evaluation.test_metrics import BOX, found, random_case
from tests.helpers import ROOT, sample


def record(evaluation, blocks=None):
    blocks = range(len(evaluation.dataset)) if blocks is None else blocks
    frames = pack_frames(evaluation, list(blocks), 0.5)
    return {"classes": evaluation.dataset.classes, "threshold": 0.5, "frames": frames}


def finding(flags, blocks=None):
    """A model that finds the one fire of each frame whose flag is set."""
    dataset = Dataset(("a",), (sample([BOX]),) * len(flags))
    candidates = [found([BOX], [0.9]) if flag else found() for flag in flags]
    return [Pooled([record(Evaluation(dataset, candidates), blocks)])]


@pytest.mark.parametrize("seed", range(3))
def test_pooled_folds_give_the_metrics_of_all_frames_together(seed):
    dataset, candidates = random_case(seed)
    halves = [
        Evaluation(dataset.subset(range(at, at + 6)), candidates[at : at + 6]) for at in (0, 6)
    ]
    pooled, whole = (
        Pooled([record(half) for half in halves]),
        Evaluation(dataset, candidates).metrics(0.5),
    )
    ours = [pooled.curves()[0].mean(), pooled.curves().mean(), *pooled.precision_and_recall()]
    assert ours == pytest.approx([whole[key] for key in ("ap50", "ap", "precision", "recall")])


@pytest.mark.parametrize("seed", range(3))
def test_a_resample_scores_as_the_repeated_frames_would(seed):
    dataset, candidates = random_case(seed)
    rng = np.random.default_rng(seed)
    for boxes in candidates:  # copies of tied detections could be ranked in several ways
        boxes.scores[:] = rng.random(len(boxes))
    repeats = rng.multinomial(12, np.full(12, 1 / 12), 4)
    expected = []
    for drawn in (np.repeat(np.arange(12), row) for row in repeats):
        evaluation = Evaluation(dataset.subset(drawn), [candidates[index] for index in drawn])
        expected.append(evaluation.metrics(0.5)["ap50"])
    pooled = Pooled([record(Evaluation(dataset, candidates))])
    assert pooled.resampled_ap50(repeats) == pytest.approx(expected, abs=1e-3)


def test_the_interval_is_a_proportions_and_copies_of_a_frame_do_not_narrow_it():
    flags = np.arange(40) % 2
    alone = interval(bootstrap_ap50(finding(flags)))
    assert alone == pytest.approx(0.5 + np.array([-1.96, 1.96]) * 0.5 / 40**0.5, abs=0.03)
    copies = finding(np.repeat(flags, 5), np.repeat(np.arange(40), 5).tolist())
    assert interval(bootstrap_ap50(copies)) == pytest.approx(alone)


def test_pairing_shows_a_gain_that_separate_intervals_hide():
    flags = np.arange(40) % 2 > 0
    better, worse = (bootstrap_ap50(finding(f)) for f in (flags | (np.arange(40) < 12), flags))
    assert interval(better)[0] < interval(worse)[1] and interval(better - worse)[0] > 0


def test_the_papers_tables_3_and_4_take_22_trainings():
    study = Study([], False, [{"digest": ""}], [0], {})
    tables = [
        load_table(ROOT / "configs" / "tables" / f"{name}.py")
        for name in ("comparison", "ablation")
    ]
    runs = [run for table in tables for row in table.rows for run in study.runs(row)]
    assert len({run.weights_key for run in runs}) == 22 and len({run.key for run in runs}) == 24


def test_each_class_is_counted_at_its_own_threshold():
    classes = ("fire", "smoke")
    dataset = Dataset(classes, (sample([BOX, BOX], labels=[0, 1]),))
    candidates = Detections(np.array([BOX, BOX], float), np.full(2, 0.6), np.arange(2), classes)
    shared = record(Evaluation(dataset, [candidates]))
    by_class = shared | {"thresholds": {"fire": 0.5, "smoke": 0.7}}
    assert Pooled([shared]).precision_and_recall() == (1, 1)
    assert Pooled([by_class]).precision_and_recall() == (1, 0.5)
