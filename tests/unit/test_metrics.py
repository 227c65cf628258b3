import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from dalisuite.common.metrics import Tally

CLASS = st.integers(0, 5)


@pytest.mark.filterwarnings("ignore::UserWarning")  # of classes that only one side has
@given(st.lists(st.tuples(CLASS, CLASS), min_size=1, max_size=60))
def test_the_scores_are_those_of_scikit_learn(pairs):
    labels, predicted = np.transpose(pairs)
    tally = Tally.of(labels, predicted, 7)
    theirs = {
        "accuracy": metrics.accuracy_score(labels, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
        "macro_f1": metrics.f1_score(labels, predicted, average="macro"),
    }
    assert tally.scores == pytest.approx(theirs, abs=1e-6)
    by_class = metrics.precision_recall_fscore_support(
        labels, predicted, labels=range(7), average=None, zero_division=np.nan
    )
    ours = np.array([tally.precision, tally.recall, tally.f1], float)
    np.testing.assert_allclose(ours, by_class[:3])
