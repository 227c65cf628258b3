"""Fill a folder with a root file system from locks alone: no registry, no root, no base image."""

from __future__ import annotations

import shutil
from pathlib import Path

from dalisuite.environments.installers import install

# Wheels expect the system to have these.
_SYSTEM_LIBRARIES = ("libstdc++.so.6", "libgcc_s.so.1", "libz.so.1")


def assemble(root: Path, conda_lock: Path, wheel_lock: Path, cuda_check: Path | None) -> None:
    prefix = root / "opt" / "env"
    install(prefix, conda_lock, wheel_lock, runs_at="/opt/env")

    sysroot = prefix / "x86_64-conda-linux-gnu" / "sysroot"
    (sysroot / "lib64").rename(root / "lib64")
    shutil.rmtree(sysroot)
    for name in _SYSTEM_LIBRARIES:
        (root / "lib64" / name).unlink(missing_ok=True)
        (root / "lib64" / name).symlink_to(f"../opt/env/lib/{name}")
    for folder in ("usr/bin", "etc", "tmp", "var/tmp", "home", "root", "proc", "sys", "dev"):
        (root / folder).mkdir(parents=True)
    for program in (prefix / "bin").iterdir():
        (root / "usr" / "bin" / program.name).symlink_to(f"../../opt/env/bin/{program.name}")
    (root / "usr" / "bin" / "sh").symlink_to("bash")
    (root / "bin").symlink_to("usr/bin")
    for name in ("passwd", "group", "hosts", "resolv.conf", "localtime"):
        (root / "etc" / name).touch()  # Apptainer mounts its own over these

    if cuda_check:
        shutil.copyfile(cuda_check, root / "opt" / "check_cuda.py")
        # DALI opens CUDA's libraries by bare name, so they must be on the loader's default path.
        for library in prefix.glob("lib/python3.??/site-packages/nvidia/*/lib/lib*.so*"):
            link = root / "lib64" / library.name
            if not link.is_symlink():
                link.symlink_to(Path("..") / library.relative_to(root))
