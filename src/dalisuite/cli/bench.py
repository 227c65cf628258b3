"""`dalisuite bench`."""

from dalisuite.cli.inside import Rest

_TABLES = {f"bench_{name}": f"{name}.tsv" for name in ("loaders", "training", "pretrained")}


def bench(arguments: Rest = None) -> None:
    """Measure loaders and training beside the peers. ARGS: one of those rules, and Snakemake's."""
    from dalisuite.formats.plans import read_plan
    from dalisuite.results import exports, tsv
    from dalisuite.results.gates import judge
    from dalisuite.results.report import write_report
    from dalisuite.workflow import launch

    arguments = arguments or []
    rules = [rule for rule in _TABLES if rule in arguments] or list(_TABLES)
    rest = [word for word in arguments if word not in _TABLES]
    request = launch.parse([*rules, *rest, "--forcerun", *rules])
    code = launch.snakemake(request)
    if code or request.only_looks:
        raise SystemExit(code)
    results = request.folder / "results"
    for rule in rules:
        rows = tsv.read_table(results / "tables" / _TABLES[rule], [])
        print(f"\n{exports.aligned(list(rows[0]), rows)}")
    if (results / "report.html").exists():
        write_report(results, [judge(results, run) for run in read_plan(results)])
