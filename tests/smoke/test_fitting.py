import pytest

from mmfire.data.clips import load_clips
from mmfire.smoke import fitting
from mmfire.smoke.classifier import Tuning
from mmfire.smoke.fitting import Recipe, peaks, rates_at
from mmfire.smoke.predictor import Scorer
from mmfire.smoke.samples import Mining, read_footage
from mmfire.smoke.settings import SmokeSettings

SETTINGS = SmokeSettings()
RECIPE = Recipe(blocks=100, folds=3, bagging=True, tuning=Tuning(iterations=1), mining=Mining())


@pytest.fixture(scope="module")
def footage(clips):
    return [read_footage(c, {"video": SETTINGS}, 4, False, False)[0] for c in load_clips([clips])]


def test_a_bagged_model_gives_the_mean_margin_of_its_folds(footage, monkeypatch):
    used = set()
    monkeypatch.setattr(fitting, "peaks", lambda *given: used.add(given[2]) or peaks(*given))
    bagged = Scorer(SETTINGS, fitting.fit(footage, SETTINGS, RECIPE, 0)[0])
    features = footage[-1].bursts[0][0].features
    assert len(used) == 3
    assert bagged(features) == pytest.approx(sum(item(features) for item in used) / 3, abs=1e-3)


def test_scenes_that_say_nothing_of_each_other_give_no_model_that_never_alerts(
    footage, monkeypatch
):
    held_out = iter([{True: [0.0], False: [1.0]}] * len(footage))
    monkeypatch.setattr(fitting, "peaks", lambda *given: next(held_out, None) or peaks(*given))
    arrays, note = fitting.fit(footage, SETTINGS, RECIPE, 0)
    trained = [peaks(item, SETTINGS, Scorer(SETTINGS, arrays)) for item in footage]
    assert rates_at(arrays["level"], trained)["recognition"] > 0.5
    assert note["level_chosen_on"] == "training scenes"
