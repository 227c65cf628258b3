"""Every format from a real S3 server: rclone, from conda-forge, on loopback."""

import os
import re
import subprocess
import time
from pathlib import Path

import pytest
from filelock import FileLock
from unit.datasets.making import FORMATS, contents, examples, expected, pack, put, write_folders

from dalisuite.datasets.fingerprint import fingerprint
from dalisuite.environments.installers import installer_environment, tool
from dalisuite.errors import InputError
from dalisuite.paths import cache_dir

RCLONE = "1.73.3"
KEY, SECRET = "test-key-7f3a", "test-secret-91bc"
# These reach the storage in the same way as another format.
ALIKE = {"list", "tsv", "idx", "tfrecord.gz", "lmdb of pixels", "wrapped zip", "tar", "tar.xz"}
ALIKE |= {"npz", "jsonl", "one-hot"}


def install_rclone():
    prefix = cache_dir() / "test-tools" / f"rclone-{RCLONE}"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (prefix / ".complete").exists():
            subprocess.run(
                [tool("micromamba"), "create", "--yes", "--quiet", "--prefix", prefix]
                + ["--override-channels", "--channel", "conda-forge", f"rclone={RCLONE}"],
                env=installer_environment(),
                check=True,
            )
            (prefix / ".complete").touch()
    return prefix / "bin" / "rclone"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The folder behind the bucket `data`, and the server's address. rclone has no telemetry."""
    home = tmp_path_factory.mktemp("s3")
    (home / "buckets/data").mkdir(parents=True)
    log = put(home / "log", "")
    process = subprocess.Popen(
        [install_rclone(), "serve", "s3", home / "buckets", "--addr=127.0.0.1:0"]
        + [f"--auth-key={KEY},{SECRET}", "--dir-cache-time=0", f"--log-file={log}"],
        env={"HOME": str(home)},
    )
    try:
        deadline = time.monotonic() + 60
        while not (address := re.search(r"http://127\.0\.0\.1:\d+", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield home / "buckets/data", {"endpoint_url": address[0]}
    finally:
        process.terminate()
        process.wait()


@pytest.fixture(autouse=True)
def credentials(monkeypatch):
    """Only these, with no fallback to the user's own or to a metadata service."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("format", [name for name in FORMATS if name not in ALIKE])
def test_every_format(server, format, capsys):
    bucket, options = server
    source = FORMATS[format](bucket / format, examples(6)).relative_to(bucket)
    pack(f"s3://data/{source}", storage_options=options)
    assert contents() == expected(examples(6))
    written = str([capsys.readouterr(), *map(Path.read_bytes, Path("out").iterdir())])
    assert KEY not in written and SECRET not in written


def test_a_local_table_may_name_objects(server):
    bucket, options = server
    write_folders(bucket / "linked", examples(2))
    table = put("t.csv", "s3://data/linked/0/0.png,0\ns3://data/linked/1/1.png,1\n")
    pack(table, storage_options=options)
    assert contents() == expected(examples(2))


def test_the_fingerprint_follows_etags(server):
    bucket, options = server
    spec = {"train": "s3://data/changing/", "storage_options": options}
    with pytest.raises(InputError, match="s3://data/changing does not exist"):
        fingerprint(spec)
    write_folders(bucket / "changing", examples(3))
    first = fingerprint(spec)
    write_folders(bucket / "changing", examples(3))
    assert fingerprint(spec) == first
    write_folders(bucket / "changing", examples(3, seed=1))
    assert fingerprint(spec) != first


def test_wrong_and_missing_credentials_are_told_apart(server, monkeypatch):
    bucket, options = server
    write_folders(bucket / "private", examples(3))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(InputError, match="refused") as error:
        pack("s3://data/private", storage_options=options, skip_bad=True)
    assert KEY not in str(error.value) and "wrong-secret" not in str(error.value)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(InputError, match="found no credentials"):
        pack("s3://data/private", storage_options=options)


@pytest.mark.parametrize(
    "url, more",
    [
        (f"s3://{KEY}:{SECRET}@data/a", {}),
        (f"s3://data/a?X-Amz-Signature={SECRET}", {}),
        ("s3://data/a", {"key": KEY, "secret": SECRET}),
        ("s3://data/a", {"client_kwargs": {"aws_secret_access_key": SECRET}}),
    ],
)
def test_credentials_in_the_settings_are_refused_and_not_repeated(server, url, more):
    with pytest.raises(InputError, match="no credentials") as error:
        pack(url, storage_options=server[1] | more)
    assert SECRET not in str(error.value)
