"""`notebooks FILE RUN`: run a notebook in its own folder, and keep the executed copy in RUN."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import jupytext
import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError

from dalisuite.common.files import write_text
from dalisuite.formats import runs
from dalisuite.in_image.jobs.masking import masked


class _Client(NotebookClient):
    def output(self, outs: Any, msg: Any, *arguments: Any) -> Any:
        """Print a cell's text as it comes, as a script would."""
        content = msg["content"]
        if msg["msg_type"] == "stream":
            print(content["text"], end="")
        elif msg["msg_type"] == "execute_result":
            print(content["data"].get("text/plain", ""))
        elif msg["msg_type"] == "error":
            print(*content["traceback"], sep="\n")
        return super().output(outs, msg, *arguments)


def main(file: Path, run: Path, scratch: str) -> int:
    text = file.read_text(encoding="utf-8-sig")
    try:
        notebook = jupytext.reads(text, file.suffix)
    except ValueError as error:
        sys.exit(f"it is no notebook: {' '.join(str(error).split())[:200]}")
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs, cell.execution_count = [], None  # those of the machine that saved it
    # With no folder to look in, Jupyter has one kernel: this Python.
    specs = KernelSpecManager(kernel_dirs=[])
    kernel = AsyncKernelManager(kernel_spec_manager=specs, transport="ipc", ip=f"{scratch}/kernel")
    client = _Client(notebook, kernel, record_timing=False)
    try:
        with client.setup_kernel(cwd=str(file.parent), cleanup_kc=True):
            _call(client, "raise_what_shell_lines_raise()")
            for index, cell in enumerate(notebook.cells):
                try:
                    client.execute_cell(cell, index, client.code_cells_executed + 1)
                except CellExecutionError:
                    place = f"{file.name} cell {index + 1}"
                    _call(client, f"note_error(__import__('sys').last_value, {place!r})")
                    return 1
                except DeadKernelError:
                    sys.exit(f"its kernel died in cell {index + 1}")
    finally:
        write_text(run / runs.NOTEBOOK, masked(nbformat.writes(notebook)))
    return 0


def _call(client: Any, call: str) -> None:
    """A function of `hooks`, in the kernel. It leaves no name there, and takes no cell number."""
    code = f"__import__('importlib').import_module('dalisuite.in_image.programs.hooks').{call}"
    client.wait_for_reply(client.kc.execute(code, silent=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as sockets:
        sys.exit(main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]), sockets))
