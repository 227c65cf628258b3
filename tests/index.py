"""A package index in a folder, with releases of a tiny package made for the tests."""

import base64
import hashlib
import subprocess
import textwrap
import zipfile

NAME = "tinyshade"


def build_wheel(folder, version, code="", metadata="", name=NAME):
    module = name.replace("-", "_")
    info, path = f"{module}-{version}.dist-info", folder / f"{module}-{version}-py3-none-any.whl"
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        f"{module}.py": textwrap.dedent(code),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = [f"{file},sha256={_digest(text)},{len(text)}\n" for file, text in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"])
    with zipfile.ZipFile(path, "w") as wheel:
        for file, text in files.items():
            wheel.writestr(zipfile.ZipInfo(file), text)  # with no date, so that its hash repeats
    return path


def publish(index, version, code="", metadata="", name=NAME):
    """Add a release. Returns the variable that puts the index before the usual one."""
    build_wheel(folder := index / name, version, code, metadata, name)
    links = [
        f'<a href="{file.name}#sha256={hashlib.sha256(file.read_bytes()).hexdigest()}">x</a>'
        for file in sorted(folder.glob("*.whl"))
    ]
    (folder / "index.html").write_text("\n".join(links))
    return {"UV_INDEX": index.as_uri()}


def commit(repository, code=""):
    """Add a commit of the package, always as version 1.0, to `main`. Returns its hash."""
    wheel = build_wheel(repository, "1.0", code).name
    (repository / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    (repository / "backend.py").write_text(
        "import shutil\n"
        "def build_wheel(folder, *_, **__):\n"
        f"    shutil.copy({wheel!r}, folder)\n"
        f"    return {wheel!r}\n"
    )
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", "-C", repository]
    for step in ("init -b main", "add .", "commit --no-verify -m Change", "rev-parse HEAD"):
        done = subprocess.run([*git, *step.split()], capture_output=True, text=True, check=True)
    return done.stdout.strip()


def _digest(text):
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
