"""Whatever is edited, damaged or half run, a green verdict is a true one and no run is lost."""

import random
import shutil

import pytest
from working import Folder, draw_images, slow, table

from dalisuite.common.files import file_sha256
from dalisuite.errors import InputError
from dalisuite.formats import runs
from dalisuite.reports.checking import check_results

REPEATABLE = ("accuracy", "curves", "data_audit", "summary")
OUTPUTS = [
    *("results/tables/accuracy.tsv", "results/plan.json", "results/data/d/survey.json"),
    *("results/runs/net/seed-0/run.json", "results/runs/script/seed-0/run.json"),
    *("results/data/d/train/data.mdb", "results/data/d/test/manifest.json"),
]


class User:
    def __init__(self, root, seed):
        self.root, self.random, self.moves = root, random.Random(seed), 0
        experiments = {
            "net": {"dataset": "d", "model": "mlp", "steps": 6, "batch_size": 8, "validation": 0.2},
            "script": {"dataset": "d", "script": "nearest_mean.py"},
        }
        self.folder = Folder(root / "0", experiments, datasets={"d": {"train": "a", "test": "b"}})
        self.folder.bring("nearest_mean.py")
        for number, source in enumerate("ab"):
            draw_images(self.folder.path / source, {"x": 20, "y": 20}, number, contrast=8)
        self.clean, self.finished = {}, {}

    def pick(self, pattern):
        return self.random.choice(sorted(self.folder.path.glob(pattern)) or [None])

    def change_a_setting(self):
        name, key, values = self.random.choice(
            [
                ("net", "steps", [6, 7]),
                ("net", "validation", [0.2, 0.3]),
                ("net", "checkpoint_every", [2, 500]),
                ("script", "args", [[], ["--noise", 30]]),
            ]
        )
        now = self.folder.config["experiments"][name].get(key)
        self.folder.change(name, **{key: self.random.choice([v for v in values if v != now])})

    def change_a_floor(self):
        name = self.random.choice(["net", "script"])
        self.folder.change(name, min_accuracy=self.random.choice([0, 0.1, 0.2, 0.999]))

    def change_a_source(self):
        source = self.folder.path / self.random.choice("ab")
        draw_images(source, {"y": 5, "x": 5}, self.random.randrange(2, 99), contrast=8)

    def rename_a_source(self):
        file = self.pick("[ab]/*/*.png")
        file.rename(file.with_stem(f"{file.stem}-again"))

    def edit_the_script(self):
        script = self.folder.path / "nearest_mean.py"
        words = ("argmin", "argmax")[:: 1 if "argmin" in script.read_text() else -1]
        script.write_text(script.read_text().replace(*words))

    def damage_a_file(self):
        kinds = [
            "results/data/**/data.mdb",
            "results/runs/**/*tfevents*",
            "results/tables/curves.tsv",
        ]
        if file := self.pick(self.random.choice(kinds)):
            data = bytearray(file.read_bytes())
            data[-3] ^= 1
            file.write_bytes(data)

    def delete_an_output(self):
        if self.random.random() < 0.3:
            doomed = self.pick(
                self.random.choice(["results/runs/*/*/checkpoints", "results/data/*"])
            )
            return doomed and shutil.rmtree(doomed)
        output = self.folder.path / self.random.choice(OUTPUTS)
        if output.name == "run.json" and not output.with_name(runs.RECORD_COPY).exists():
            self.finished.pop(output.parts[-3], None)
        output.unlink(missing_ok=True)

    def rename_the_folder(self):
        self.moves += 1
        path = self.folder.path.rename(self.root / str(self.moves))
        self.folder.path, self.folder.results = path, path / "results"

    def run_a_part(self):
        self.run(self.random.choice(OUTPUTS))

    def run(self, *targets):
        done = self.folder.suite("run", *targets, "--configfile", "my.yaml")
        assert done.returncode in (0, 1) and "Traceback" not in done.output, done.output[-4000:]
        if not targets:  # a whole run mends everything, and only a low score can still fail
            assert self.is_green() == (done.returncode == 0)
            kinds = {row["reason"].partition(":")[0] for row in self.folder.rows().values()}
            assert kinds <= {"", "floor", "chance"}

    def is_green(self):
        try:
            return check_results(self.folder.results).passed
        except InputError:
            return False

    def tables_of_a_clean_run(self):
        given = [*self.folder.path.glob("[ab]/*/*"), *self.folder.path.glob("*.*[ly]")]
        key = frozenset((file.relative_to(self.folder.path), file_sha256(file)) for file in given)
        if key not in self.clean:
            made = shutil.ignore_patterns("results", "resources", "logs", ".*")
            path = shutil.copytree(
                self.folder.path, self.root / f"clean-{len(self.clean)}", ignore=made
            )
            Folder(path, **self.folder.config).run()
            self.clean[key] = [table(path / "results", name) for name in REPEATABLE]
        return self.clean[key]

    def assert_promises(self):
        if self.is_green():
            shown = [table(self.folder.results, name) for name in REPEATABLE]
            assert shown == self.tables_of_a_clean_run()
        for name in ("net", "script"):
            place = self.folder.run_folder(name)
            previous = runs.previous_folder(place)
            now, *before = map(
                runs.last_record, (place, previous, previous.with_suffix(runs.FAILED))
            )
            if name in self.finished:
                assert self.finished[name] in (now, *before)
            if now:
                self.finished[name] = now


EDITS = [
    *(User.change_a_setting, User.change_a_floor, User.change_a_source, User.rename_a_source),
    *(User.edit_the_script, User.damage_a_file, User.delete_an_output, User.rename_the_folder),
]


@pytest.mark.parametrize("seed, rounds", [(0, 2), slow(1, 10)])
def test_green_is_true_and_no_finished_run_vanishes(tmp_path, seed, rounds):
    user = User(tmp_path, seed)
    steps = [User.run]
    for _ in range(rounds):
        steps += user.random.choices([*EDITS, *[User.run_a_part] * 3], k=user.random.randint(2, 5))
        steps.append(User.run)
    for step in steps:
        print(step.__name__)
        step(user)
        user.assert_promises()
    assert user.clean
