import pytest

from dalisuite.common.text import suggestion

KEYS = "weight_decay learning_rate batch_size epochs min_accuracy min_area seed cat Label".split()


@pytest.mark.parametrize(
    "typed, meant",
    [
        ("num_epochs", "epochs"),
        ("learningrate", "learning_rate"),
        ("sead", "seed"),
        ("cta", "cat"),
        ("batch", "batch_size"),
        ("LABEL", "Label"),
    ],
)
def test_a_slip_gets_a_suggestion(typed, meant):
    assert suggestion(typed, KEYS) == f"did you mean {meant!r}?"


@pytest.mark.parametrize("typed", ["class_weight", "batch_norm", "dropout_rate", "min", "rat"])
def test_another_word_gets_the_list(typed):
    assert suggestion(typed, KEYS) == f"choose from {', '.join(KEYS)}"
