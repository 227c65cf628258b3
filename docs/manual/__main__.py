"""`./suite docs`: run the lessons, and build the manual into results/site/."""

from pathlib import Path

from dalisuite.config.files import read_config
from dalisuite.errors import reported
from dalisuite.paths import PROJECT
from dalisuite.workflow import launch
from manual.site import build


def main() -> None:
    # In a working folder of their own, the lessons leave this one's tables as they are.
    config, folder = PROJECT / "config/lessons.yaml", Path("resources/lessons").absolute()
    folder.mkdir(parents=True, exist_ok=True)
    if code := launch.run(launch.parse(["--configfile", str(config), "--directory", str(folder)])):
        raise SystemExit(code)
    lessons = {
        Path(experiment["notebook"]): folder / "results/runs" / name / "seed-0"
        for name, experiment in read_config(config)["experiments"].items()
    }
    build(PROJECT, lessons, folder / "results/data/lesson-digits", Path("results/site"))
    print("Manual: results/site/index.html")


with reported():
    main()
