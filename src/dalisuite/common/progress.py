"""Progress bars, each with its rate and the time left."""

from typing import Any

from rich import progress
from rich.console import Console


class Bars(progress.Progress):
    def __init__(self, console: Console, **options: Any) -> None:
        super().__init__(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TextColumn("{task.fields[rate]}"),
            progress.TimeRemainingColumn(),
            console=console,
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
            **options,
        )

    def show(self, name: str, done: int, total: int) -> progress.TaskID:
        """A bar comes with its first figures."""
        if name not in (task.description for task in self.tasks):
            self.add_task(name, total=total, completed=done, rate="")
        (task,) = (task for task in self.tasks if task.description == name)
        self.update(task.id, completed=done, total=total)
        self.update(task.id, rate=f"{task.speed or 0:,.1f}/s")
        return task.id
