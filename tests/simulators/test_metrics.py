import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn import metrics

from protocol.errors import InputError
from simulators.metrics import score


@settings(max_examples=30)
@given(st.lists(st.integers(0, 3), min_size=2, max_size=40), st.integers(0, 1000))
def test_scores_agree_with_scikit_learn(labels, seed):
    truth, present = np.array(labels), sorted(set(labels))
    assume(len(present) > 1)
    probabilities = np.random.default_rng(seed).dirichlet(np.ones(4), len(truth)).round(1)  # with ties
    called, ours = probabilities.argmax(axis=1), score(probabilities, truth, "abcd")
    macro = metrics.precision_recall_fscore_support(
        truth, called, labels=present, average="macro", zero_division=0
    )
    assert (ours.precision, ours.recall, ours.f1) == pytest.approx(macro[:3])
    assert ours.accuracy == pytest.approx(metrics.accuracy_score(truth, called))
    assert ours.confusion == metrics.confusion_matrix(truth, called, labels=range(4)).tolist()
    assert ours.auc == pytest.approx(
        np.mean([metrics.roc_auc_score(truth == c, probabilities[:, c]) for c in present])
    )
    assert ours.specificity == pytest.approx(
        np.mean([metrics.recall_score(truth != c, called != c) for c in present])
    )


def test_one_class_has_no_auc_and_no_windows_have_no_score():
    scores = score(np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([0, 0]), "ab")
    assert (scores.accuracy, scores.auc, scores.specificity) == (0.5, None, None)
    with pytest.raises(InputError, match="nothing to score"):
        score(np.empty((0, 2)), np.empty(0, int), "ab")
