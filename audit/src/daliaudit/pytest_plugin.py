"""`pytest --daliaudit`: the stand-in for all tests, and a test with a fault fails."""

import sys
import tempfile
import warnings
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager

import pytest

from daliaudit import hooks, terminal
from daliaudit.evidence import Evidence, current_folder
from daliaudit.findings import Level, known_kinds


class AuditWarning(UserWarning):
    """A finding that leaves the result true."""


def pytest_addoption(parser: pytest.Parser) -> None:
    text = "run DALI's GPU pipelines on the CPU if there is no GPU, and fail tests with a fault"
    parser.addoption("--daliaudit", action="store_true", help=text)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """This early, since a `conftest.py` may make operators as it is imported."""
    if early_config.known_args_namespace.daliaudit:
        stack = ExitStack()
        stack.enter_context(_recording())
        early_config.add_cleanup(stack.close)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "daliaudit(accept=[KIND]): make these faults warnings")
    if config.getoption("daliaudit"):
        config.pluginmanager.register(_Auditor())


@contextmanager
def _recording() -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="daliaudit-") as folder, hooks.recording(folder):
        yield


class _Auditor:
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        with _recording():  # around the test's fixtures too
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        from daliaudit.judging import judge

        marks = [mark.kwargs.get("accept", ()) for mark in item.iter_markers("daliaudit")]
        accepted = [kind for kinds in marks for kind in known_kinds(kinds)]
        yield
        if passes := sys.modules.get("daliaudit.collecting.passes"):
            passes.flush_all()
        report = judge(Evidence(current_folder() or ""), accepted)
        if report.faults or report.has_failed:
            pytest.fail(terminal.summary(report), pytrace=False)
        for finding in report.findings:
            if finding.level is Level.WARNING:
                warnings.warn(terminal.describe(finding), AuditWarning, stacklevel=1)
        if report.unchecked:
            item.add_report_section("call", "daliaudit", terminal.summary(report))
