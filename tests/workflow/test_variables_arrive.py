"""A value of `APPTAINERENV_NAME` is the user's text, on every way into a container."""

import json

from working import QUICK, Folder

VALUE = "ab$cd-$(touch ran)-`touch ran`-\"q\" 's' \\n\né,a=b \\"
GIVEN = {"APPTAINERENV_DB_PASSWORD": VALUE}
NOTE = """
import json, os
with open("seen.txt", "a") as seen:
    print(json.dumps(os.environ["DB_PASSWORD"]), file=seen)
"""


def test_a_value_arrives_as_typed_in_jobs_and_in_what_a_person_starts(tmp_path):
    program = {"dataset": "digits", "script": "note.py", "accuracy_tag": None}
    several = {**QUICK, "processes": 2, "devices": 2, "model": "noting.py:CNN"}
    folder = Folder(tmp_path, {"one": program, "several": several})
    folder.write("note.py", NOTE)
    folder.write("noting.py", f"{NOTE}\nfrom dalisuite.in_image.training.flax.models import CNN")
    seen = folder.path / "seen.txt"

    def arrived():
        values = list(map(json.loads, seen.read_text().splitlines()))
        seen.unlink()
        return values

    folder.run(**GIVEN)
    values = arrived()
    assert set(values) == {VALUE} and len(values) >= 3
    for command in (["python", "flax", "note.py"], ["shell", "flax", "-c", "python note.py"]):
        assert folder.suite(*command, **GIVEN).returncode == 0
        assert arrived() == [VALUE]
    assert not (folder.path / "ran").exists()
