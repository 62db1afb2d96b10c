import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import rbf_kernel, sigmoid_kernel
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from mmfire.smoke import classifier as tuning
from mmfire.smoke.classifier import KernelSumSVC
from mmfire.smoke.features import cell_corners, hog, take, vlbp
from mmfire.smoke.kernels import Kernel
from mmfire.smoke.predictor import Scorer, scorer_arrays
from mmfire.smoke.settings import SmokeSettings
from tests.smoke.references import dense


def test_the_classifier_passes_scikit_learns_checks():
    results = check_estimator(KernelSumSVC(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def literal(kind, a, b, gamma):
    return rbf_kernel(a, b, gamma) if kind == "rbf" else sigmoid_kernel(a, b, gamma, -0.3)


@pytest.mark.parametrize(
    "kinds", [("rbf", "rbf"), ("rbf", "sigmoid"), ("sigmoid", "sigmoid"), ("rbf",)], ids=str
)
def test_the_four_methods_score_as_a_plain_svc_on_dense_histograms(kinds):
    levels = np.repeat([[2], [5]], 32, axis=0)
    greys = list(np.random.default_rng(0).integers(0, levels, (3, 64, 160)).astype(np.uint8))
    corners = cell_corners(np.ones((4, 10), bool), 16)
    names = ("vlbp", "hog")[: len(kinds)]
    features = dict(zip(names, [vlbp(greys, corners), hog(greys[1], corners)], strict=False))
    parts = [dense(features["vlbp"]), features.get("hog")][: len(kinds)]
    y, train, gammas = np.arange(40) >= 20, np.arange(0, 40, 2), (4.0, 0.7)
    gram = sum(literal(k, x, x[train], g) for k, x, g in zip(kinds, parts, gammas, strict=False))
    expected = SVC(C=3, kernel="precomputed").fit(gram[train], y[train]).decision_function(gram)

    kernels = [Kernel(kind, gamma, 0.3) for kind, gamma in zip(kinds, gammas, strict=False)]
    X = np.hstack(parts)
    ours = KernelSumSVC(kernels, [2**14] * (len(kinds) - 1), C=3).fit(X[train], y[train])
    assert ours.decision_function(X) == pytest.approx(expected, abs=5e-3)
    svc = ours.svc_
    support = take(features, train[svc.support_])
    arrays = scorer_arrays(support, svc.dual_coef_[0], svc.intercept_[0], kernels, np.ones(0))
    scorer = Scorer(SmokeSettings(kernels=dict(zip(names, kinds, strict=True))), arrays)
    assert scorer(features) == pytest.approx(expected, abs=5e-3)


def test_tuning_reports_the_error_on_folds_left_out_and_measures_distances_once(monkeypatch):
    rng = np.random.default_rng(0)
    X, folds = rng.normal(size=(150, 5)), np.arange(150) % 3
    y = np.hypot(X[:, 0], X[:, 1]) + 0.3 * rng.normal(size=150) > 1.2
    calls, measure = [], tuning.pairs_by_feature
    monkeypatch.setattr(tuning, "pairs_by_feature", lambda *a: calls.append(1) or measure(*a))
    best, search = tuning.tune(X, y, folds, ["rbf", "sigmoid"], [2], tuning.Tuning("GMFOA", 6, 5))
    assert len(calls) == 1
    predicted = cross_val_predict(best, X, y, cv=PredefinedSplit(folds))
    assert search.value == pytest.approx(1 - balanced_accuracy_score(y, predicted))
    assert search.value < 0.25
