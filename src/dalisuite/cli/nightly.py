"""The command `nightly`."""

from dalisuite.cli.inside import Rest


def nightly(arguments: Rest = None) -> None:
    """Train every selected run anew. ARGS go to Snakemake."""
    from dalisuite.workflow import launch

    rules = ["train_flax", "train_paxml", "train_flax_processes", "train_paxml_processes"]
    raise SystemExit(launch.run(launch.parse([*(arguments or []), "--forcerun", *rules])))
