"""`daliaudit.check`: audit a loader for all of its ranks, in this process."""

import tempfile
from collections.abc import Callable, Iterable
from typing import Any

from daliaudit import hooks, terminal
from daliaudit.evidence import Evidence
from daliaudit.findings import Finding, known_kinds


def check(
    make_loader: Callable[[int, int], Any],
    ranks: int = 8,
    epochs: int = 3,
    *,
    training: bool | None = None,
    accept: Iterable[str] = (),
) -> list[Finding]:
    """Draw some epochs from each rank's loader, and judge them together.

    Args:
        make_loader: Called as `make_loader(rank, ranks)`. It returns a DALI iterator, anything
            that loops over one, or a bare `Pipeline`. Each loop over it is an epoch, and must end.
        ranks: How many ranks share the data.
        epochs: How many to draw. Some faults show only from the second or third on.
        training: Whether the loader is for training, or for evaluation, which must deliver each
            sample once. By default, a loader that shuffles counts as training.
        accept: Kinds of faults that are to be warnings.

    Returns:
        The warnings, and then what stayed unchecked.

    Raises:
        AssertionError: On a fault. Its text has all findings.
        RuntimeError: If the loader used no pipeline that the audit could watch.

    Example:
        daliaudit.check(lambda rank, ranks: validation(rank, ranks), ranks=8, training=False)
    """
    from daliaudit.collecting import passes
    from daliaudit.judging import judge

    __tracebackhide__ = True  # pytest shows the caller's line
    accepted = known_kinds(accept)
    if ranks < 1 or epochs < 1:
        raise ValueError(f"ranks and epochs must be at least 1, not {ranks} and {epochs}")
    with tempfile.TemporaryDirectory(prefix="daliaudit-") as folder, hooks.recording(folder):
        for rank in range(ranks):
            with hooks.environment({hooks.RANK: str(rank), hooks.RANKS: str(ranks)}):
                _draw(make_loader(rank, ranks), epochs)
        passes.flush_all()
        report = judge(Evidence(folder), accepted, training=training)
    if report.faults:
        raise AssertionError(terminal.summary(report))
    if report.has_failed or not report.pipelines:
        raise RuntimeError(terminal.summary(report))
    return report.findings + report.unchecked


def _draw(loader: Any, epochs: int) -> None:
    for _ in range(epochs):
        if hasattr(loader, "schedule_run"):
            _run_an_epoch(loader)
            continue
        for _batch in loader:
            pass
        # A wrapper that hides DALI's `__iter__` leaves this to the training loop.
        if hasattr(loader, "reset") and not hasattr(loader, "_pipes"):
            loader.reset()


def _run_an_epoch(pipeline: Any) -> None:
    """Until its reader has come round, or its source stops."""
    from daliaudit.collecting.pipelines import watch_of

    pipeline.build()
    if not (watch := watch_of(pipeline)):
        return
    epoch = watch.passes.epoch
    try:
        while watch.passes.epoch == epoch and not (watch.is_broken or watch.passes.is_done):
            pipeline.run()
    except StopIteration:
        pipeline.reset()
