from dalisuite.results.reasons import Doubt, as_cell, of_job, warnings_in


def test_a_jobs_warnings_are_typed_and_one_of_a_later_release_is_still_shown():
    stored = [{"kind": kind, "text": "a; b"} for kind in ("newer", "softmax", "drawn-once")]
    found = of_job({"warnings": stored})
    assert [reason.kind for reason in found] == [None, Doubt.SOFTMAX, Doubt.DRAWN_ONCE]
    assert warnings_in(as_cell(found)) == ["a; b", "softmax: a; b", "drawn-once: a; b"]
    assert of_job({}) == of_job(None) == []
