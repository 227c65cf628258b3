"""See every file that a process or its children open, through seccomp's user notification.

The kernel holds each call until the listener has looked at it. That needs no privilege and no
compiler, and compiled code cannot pass it by. See seccomp_unotify(2).
"""

import ctypes
import fcntl
import os
import re
import socket
import struct
from contextlib import suppress

from dalisuite.in_image.jobs.reads import LocalFiles

libc = ctypes.CDLL(None)

_CALLS = {  # by number on x86-64: the arguments with the folder, the path and the flags
    2: (None, 0, 1),  # open
    257: (0, 1, 2),  # openat
    437: (0, 1, None),  # openat2
    59: (None, 0, None),  # execve
    82: (None, 1, None),  # rename
    264: (2, 3, None),  # renameat
    316: (2, 3, None),  # renameat2
}
_RENAMES = (82, 264, 316)
_STEP = struct.Struct("HBBI")  # of a filter, in classic BPF
_LOAD, _IF_EQUAL, _RETURN, _NOTIFY, _ALLOW = 0x20, 0x15, 0x06, 0x7FC00000, 0x7FFF0000
_NO_NEW_PRIVILEGES, _SECCOMP, _SET_FILTER = 38, 317, 1
_FULL_SPEED, _LISTENED_TO, _UNINTERRUPTED = 4, 8, 32
_NOTIFICATION = struct.Struct("QI4xi12x6Q")  # id, thread, call, arguments
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_CONTINUE = _SAME_CORE = 1
_WORKING_FOLDER = -100


def report(channel: socket.socket, files: LocalFiles) -> None:
    """From now on, this process and its children wait for whoever gets the descriptor."""
    kernel = list(map(int, re.findall(r"\d+", os.uname().release)))
    if kernel < [5, 5] or os.uname().machine != "x86_64":
        return files.note_miss("that needs Linux 5.5 on x86-64")
    steps = _STEP.pack(_LOAD, 0, 0, 0)  # the call's number
    for call in _CALLS:
        steps += _STEP.pack(_IF_EQUAL, 0, 1, call) + _STEP.pack(_RETURN, 0, 0, _NOTIFY)
    steps += _STEP.pack(_RETURN, 0, 0, _ALLOW)
    code = ctypes.create_string_buffer(steps)
    program = struct.pack("HP", len(steps) // _STEP.size, ctypes.addressof(code))
    flags = _LISTENED_TO | _FULL_SPEED | (_UNINTERRUPTED if kernel >= [5, 19] else 0)
    libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    if (descriptor := libc.syscall(_SECCOMP, _SET_FILTER, flags, program)) < 0:
        return files.note_miss("seccomp is refused here")
    socket.send_fds(channel, [b"."], [descriptor])
    os.close(descriptor)


def listen(descriptor: int, files: LocalFiles) -> None:
    """Note each call before it goes on. It never returns."""
    with suppress(OSError):  # before Linux 6.6, each answer takes a little longer
        fcntl.ioctl(descriptor, _SET_FLAGS, _SAME_CORE)
    while True:
        notification = bytearray(_NOTIFICATION.size)
        # The caller may have ended, or have given a path that the kernel is about to refuse.
        with suppress(OSError, OverflowError):
            fcntl.ioctl(descriptor, _RECEIVE, notification)
            key, thread, call, *arguments = _NOTIFICATION.unpack(notification)
            try:
                files.note_open(*_opened(thread, call, arguments))
            except PermissionError:
                files.note_miss("one of its processes may not be looked into")
            finally:
                fcntl.ioctl(descriptor, _SEND, struct.pack("QqiI", key, 0, 0, _CONTINUE))


def _opened(thread: int, call: int, arguments: list[int]) -> tuple[str, int]:
    folder_at, path_at, flags_at = _CALLS[call]
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        path = os.fsdecode(os.pread(memory, 4096, arguments[path_at]).partition(b"\0")[0])
    finally:
        os.close(memory)
    if not path.startswith("/"):
        folder = _WORKING_FOLDER if folder_at is None else ctypes.c_int(arguments[folder_at]).value
        link = "cwd" if folder == _WORKING_FOLDER else f"fd/{folder}"
        path = f"{os.readlink(f'/proc/{thread}/{link}')}/{path}"
    if flags_at:
        return os.path.normpath(path), arguments[flags_at]
    return os.path.normpath(path), os.O_WRONLY if call in _RENAMES else os.O_RDONLY
