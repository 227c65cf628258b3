"""The command `docs`."""

from pathlib import Path

from dalisuite.errors import InputError
from dalisuite.paths import PROJECT


def docs() -> None:
    """Run the lessons, and build the manual into results/site/."""
    from dalisuite.manual.site import build
    from dalisuite.plan.config_files import read_config
    from dalisuite.workflow import launch

    if not (PROJECT / "docs").is_dir():
        raise InputError("the manual's pages come with a checkout; run `./suite docs` in one")
    # In a working folder of their own, the lessons leave this one's tables as they are.
    config, folder = PROJECT / "config/lessons.yaml", Path("resources/lessons").absolute()
    folder.mkdir(parents=True, exist_ok=True)
    if code := launch.run(launch.parse(["--configfile", str(config), "--directory", str(folder)])):
        raise SystemExit(code)
    lessons = {
        Path(experiment["notebook"]): folder / "results/runs" / name / "seed-0"
        for name, experiment in read_config(config)["experiments"].items()
    }
    build(PROJECT, lessons, Path("results/site"))
    print("Manual: results/site/index.html")
