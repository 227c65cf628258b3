"""One run of `docs`: the lessons pass, fail without their cures, and make a sound site."""

import re
import shutil
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup
from working import CHECKOUT, slow, succeed, suite, table

from dalisuite.errors import InputError
from dalisuite.manual.site import build

LESSONS = sorted(CHECKOUT.glob("examples/lessons/*.py"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    succeed("docs", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def pages(folder):
    files = (folder / "results/site").rglob("*.html")
    return {file: BeautifulSoup(file.read_text(), "html.parser") for file in files}


def test_every_lesson_has_a_row_that_passes_with_no_warning(folder):
    rows = table(folder / "resources/lessons/results", "accuracy")
    assert [(row["experiment"], row["status"], row["warnings"]) for row in rows] == [
        (f"lesson-{lesson.stem.replace('_', '-')}", "pass", "") for lesson in LESSONS
    ]


def test_docs_leaves_nothing_else_behind(folder):
    assert [path.name for path in (folder / "results").iterdir()] == ["site"]
    assert not (folder / "resources/lessons/.cache").exists()


@pytest.mark.parametrize(
    "number, cure, without",
    [
        slow(1, '"mixed", output_type=types.GRAY', '"mixed"'),
        slow(2, "labels[:, 0])", "labels)"),
        (3, "random_shuffle=True, pad_last_batch=True", "random_shuffle=True"),
        slow(3, "initial_fill=window, ", ""),
        slow(3, "mean(where=mask)", "mean()"),
        (4, "shard_id=shard_id", "shard_id=0"),
        slow(4, "stick_to_shard=True,", ""),
        slow(
            4,
            'jax.lax.pmean(jax.grad(loss)(weights, batch), "batch")',
            "jax.grad(loss)(weights, batch)",
        ),
        slow(5, "jax.distributed.initialize(", "# jax.distributed.initialize("),
        slow(6, "checkpoints=checkpoints", "checkpoints=None"),
        slow(7, "if fn.random.coin_flip(probability=0.5)", "if random.random() < 0.5"),
        slow(8, "epoch(read_numbers)", "epoch(read_first_bytes)"),
        (9, "info.iteration >= math.ceil(SAMPLES / BATCH)", "info.idx_in_epoch >= SAMPLES"),
        slow(10, "batches(seeded)", "batches(with_a_fixed_key)"),
        slow(
            11,
            "    mask = iterator.is",
            "    number < len(iterator) and iterator.peek()\n    mask = iterator.is",
        ),
        slow(12, "eval_loop_num_batches=-1, ", ""),
        slow(13, ", pad_last_batch=True)", ")"),
    ],
)
def test_a_lesson_fails_its_check_without_its_cure(folder, tmp_path, number, cure, without):
    lesson = LESSONS[number - 1]
    text = lesson.read_text()
    assert text.count(cure) == 1
    (tmp_path / lesson.name).write_text(text := text.replace(cure, without))
    data = folder / "resources/lessons/results/data/lesson-digits"
    splits = {f"APPTAINERENV_{split.upper()}": str(data / split) for split in ("train", "test")}
    done = suite("python", "paxml" if number == 12 else "flax", lesson.name, cwd=tmp_path, **splits)
    checks = [line.strip() for line in text.split("## Check")[1].splitlines() if "assert " in line]
    assert "AssertionError" in done.stderr and any(check in done.stderr for check in checks), (
        done.output
    )


def test_every_link_leads_somewhere_and_nothing_loads_from_the_network(pages):
    assert len(pages) > 2 * len(LESSONS)
    for file, page in pages.items():
        for tag in page.select("[href], [src]"):
            link = urlsplit(tag.get("href") or tag.get("src") or "")
            if link.scheme or link.netloc:
                assert tag.name == "a", (file, tag)
                continue
            target = (file.parent / unquote(link.path)).resolve() if link.path else file
            assert target.is_file(), (file, tag)
            assert not link.fragment or pages[target].find(id=unquote(link.fragment)), (file, tag)


def test_the_site_shows_outputs_plots_and_the_api_and_can_search_them(folder, pages):
    site = folder / "results/site"
    first = pages[site / "examples/lessons/01_first_iterator.html"].article
    assert "images (8, 28, 28, 1) uint8" in first.text and first.img
    api = pages[site / "api/dalisuite/loading/index.html"].article.text
    assert "training_iterator" in api and "Endless shuffled batches" in api
    assert "shuffle_after_epoch" in (site / "searchindex.js").read_text()
    assert not [file for file, page in pages.items() if str(folder) in page.text]


def test_the_tutorials_program_prints_what_the_page_shows(tmp_path):
    page = (CHECKOUT / "docs/tutorial.md").read_text()
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    (tmp_path / "means.py").write_text(dict(blocks)["python"])
    (tmp_path / "mine.yaml").write_text(dict(blocks)["yaml"])
    _, audited, stale = (text for language, text in blocks if language == "text")
    printed = succeed("run", "--configfile", "mine.yaml", cwd=tmp_path).stdout
    assert re.sub(r"0\.82\d* *", "", audited) in re.sub(r"0\.82\d* *", "", printed)
    (tmp_path / "means.py").write_text(dict(blocks)["python"] + "# edited")
    assert stale in suite("check", cwd=tmp_path).stdout


@pytest.fixture
def project(tmp_path):
    """A checkout whose manual has two pages."""
    for part in ("docs/site", "src/dalisuite/loading"):
        shutil.copytree(CHECKOUT / part, tmp_path / part)
    for file in ("docs/conf.py", "src/dalisuite/__init__.py"):
        shutil.copy(CHECKOUT / file, tmp_path / file)
    (tmp_path / "README.md").write_text("# Home\n\n[Start](docs/tutorial.md#start)\n")
    (tmp_path / "docs/tutorial.md").write_text("# Start\n")
    (tmp_path / "docs/lessons.md").write_text("# Lessons\n")
    return tmp_path


def test_a_broken_link_fails_the_build_and_leaves_the_last_site(project):
    site = project / "site"
    build(project, {}, site)
    (project / "docs/lessons.md").write_text("# Lessons\n\n[a](gone.md) [b](tutorial.md#lost)\n")
    with pytest.raises(InputError, match=r"(?s)docs/lessons.md:\d+.*gone.*lost"):
        build(project, {}, site)
    assert "gone" not in (site / "docs/lessons.html").read_text()
    assert not list(project.glob(".site-*"))

    (site / "CNAME").write_text("mine")
    with pytest.raises(InputError, match="did not write .*CNAME"):
        build(project, {}, site)
