"""The result tables: their columns, and their one reader. docs/formats.md explains them."""

from pathlib import Path

from dalisuite.formats import migrations, tsv
from dalisuite.formats.plans import read_plan

_COLUMNS = {
    "accuracy": "experiment framework dataset seed backend devices steps train_accuracy "
    "test_accuracy test_samples min_accuracy status reason validation_accuracy warnings unchecked "
    "balanced_accuracy macro_f1 kept_step",
    "curves": "experiment seed split metric step value",
    "data_audit": "experiment seed split epoch expected seen missing repeated",
    "performance": "experiment seed wall_s compile_s images_per_s input_wait_share "
    "time_to_target_s peak_rss_mb train_s",
    "provenance": "experiment seed key value",
    "summary": "experiment seeds passed mean_accuracy sd ci95_low ci95_high validation_accuracy "
    "validation_sd validation_balanced_accuracy validation_balanced_sd balanced_accuracy "
    "balanced_sd",
    "sweep": "sweep experiment settings seeds validation_accuracy rank metric score",
    "findings": "experiment seed level kind message file line",
}
COLUMNS = {name: columns.split() for name, columns in _COLUMNS.items()}
TABLES = tuple(COLUMNS)


def table_file(results: Path, name: str) -> Path:
    return results / "tables" / f"{name}.tsv"


def read_table(results: Path, name: str) -> list[dict[str, str]]:
    """In a table of an earlier version, the later columns are empty."""
    version = read_plan(results).format_version
    needed = migrations.columns(name, COLUMNS[name], version)
    stored = tsv.read(table_file(results, name), needed) if needed else []
    empty = dict.fromkeys(COLUMNS[name], "")
    return [empty | row for row in migrations.rows(name, stored, version)]
