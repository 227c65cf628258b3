"""One run of `docs`: the lessons pass, fail without their cures, and make a sound site."""

import json
import re
import shutil
import subprocess
import sys
from urllib.parse import unquote, urlsplit

import jupytext
import pytest
from bs4 import BeautifulSoup
from manual.site import build
from programs import from_conda_forge
from sphinx.search.en import SearchEnglish
from working import CHECKOUT, slow, succeed, suite, table

from dalisuite.environments.installers import installer_environment
from dalisuite.errors import InputError

LESSONS = sorted(CHECKOUT.glob("examples/lessons/*.py"))
NOTEBOOKS = [*LESSONS, *sorted(CHECKOUT.glob("examples/*_mnist.py"))]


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
        slow(4, '.mean(where=batch["mask"])', ".mean()"),
        slow(4, 'jax.lax.psum(gradient, "batch")', "gradient"),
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


@pytest.mark.parametrize(
    "words, page",
    [
        ("near duplicates", "docs/scores"),
        ("near duplicates", "docs/troubleshooting"),
        ("duplicates", "docs/glossary"),
        ("data leakage", "docs/troubleshooting"),
        ("lost samples", "examples/lessons/03_every_sample_once"),
    ],
)
def test_the_search_knows_the_words_of_the_field(folder, words, page):
    """As in the browser, a page is found if it has the stem of every word."""
    script = (folder / "results/site/searchindex.js").read_text()
    index = json.loads(script.removeprefix("Search.setIndex(").removesuffix(")"))
    for stem in map(SearchEnglish({}).stem, words.split()):
        found = [index[part].get(stem, []) for part in ("terms", "titleterms")]
        numbers = [n for each in found for n in (each if isinstance(each, list) else [each])]
        assert index["docnames"].index(page) in numbers, stem


def download(folder, pages, source, target):
    """Save all that the page of `source` offers. Returns the page's article."""
    file = folder / "results/site" / source.relative_to(CHECKOUT).with_suffix(".html")
    for link in pages[file].select("a[download]"):
        shutil.copy(file.parent / link["href"], target)
    return pages[file].article


def code_cells(file):
    return [cell.source for cell in jupytext.read(file).cells if cell.cell_type == "code"]


@pytest.mark.parametrize("source", NOTEBOOKS, ids=lambda source: source.stem)
def test_a_page_shows_a_notebook_and_offers_it_in_both_forms(folder, pages, tmp_path, source):
    article = download(folder, pages, source, tmp_path)
    assert "# %%" not in article.text
    code = [cell.replace("../../results/data/", "") for cell in code_cells(source)]
    assert [block.text.strip() for block in article.select(".highlight-python")] == code
    for file in (tmp_path / source.name, tmp_path / f"{source.stem}.ipynb"):
        assert code_cells(file) == code and "pip install ./daliaudit.zip" in file.read_text()
    assert article.find_parent("html").select("script[src*=copybutton]")


@pytest.mark.parametrize(
    "source", [LESSONS[0], *map(slow, LESSONS[1:])], ids=lambda source: source.stem
)
def test_a_downloaded_lesson_runs_to_its_end_in_a_new_venv(folder, pages, tmp_path, source):
    """By the commands on its page. uv stands for pip, since its cache has the packages."""
    article = download(folder, pages, source, tmp_path)
    making, *installing, running = article.select(".highlight-sh")[-1].text.strip().splitlines()
    python = sys.executable
    if making.startswith("python3.10"):
        python = from_conda_forge("python", "3.10")
    ending = "\nprint('reached the end')\n"
    (tmp_path / source.name).write_text((tmp_path / source.name).read_text() + ending)
    commands = [f"uv venv --python {python} venv", ". venv/bin/activate"]
    commands += [re.sub("^pip", "uv pip", command) for command in installing]
    done = subprocess.run(
        ["bash", "-ec", "\n".join([*commands, running])],
        cwd=tmp_path,
        env={**installer_environment(), "MPLBACKEND": "agg"},
        capture_output=True,
        text=True,
    )
    assert done.stdout.endswith("reached the end\n"), done.stderr[-3000:]
    assert done.returncode == 0 or "## The trap" in source.read_text(), done.stderr[-3000:]


def test_the_tutorials_program_prints_what_the_page_shows(tmp_path):
    page = (CHECKOUT / "docs/tutorial.md").read_text()
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    program = dict(blocks)["python"]
    (tmp_path / "means.py").write_text(program)
    (tmp_path / "mine.yaml").write_text(dict(blocks)["yaml"])
    _, failed, stale, passed = (text for language, text in blocks if language == "text")

    def require_output(shown, code):
        done = suite("run", "--configfile", "mine.yaml", cwd=tmp_path)
        accuracy = re.compile(r"0\.8[12]\d* *")  # its last digits depend on the processor
        for part in accuracy.sub("", shown).split("...\n"):
            assert part in accuracy.sub("", done.stdout), done.output
        assert done.returncode == code

    require_output(failed, code=1)
    for lines in (text.splitlines(True) for language, text in blocks if language == "diff"):
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        program = program.replace(old, new)
    (tmp_path / "means.py").write_text(program)
    assert stale in suite("check", cwd=tmp_path).stdout
    require_output(passed, code=0)


@pytest.fixture
def project(tmp_path):
    """A checkout whose manual has a few pages."""
    for part in ("docs/site", "src/dalisuite/loading"):
        shutil.copytree(CHECKOUT / part, tmp_path / part)
    for file in ("docs/conf.py", "src/dalisuite/__init__.py"):
        shutil.copy(CHECKOUT / file, tmp_path / file)
    (tmp_path / "README.md").write_text("# Home\n\n[Start](docs/tutorial.md#start)\n")
    (tmp_path / "docs/tutorial.md").write_text("# Start\n")
    (tmp_path / "docs/lessons.md").write_text("# Lessons\n")
    (tmp_path / "docs/iterators.md").write_text("# Iterators\n")
    return tmp_path


def test_a_broken_link_fails_the_build_and_leaves_the_last_site(project):
    site = project / "site"
    build(project, {}, project / "data", site)
    (project / "docs/lessons.md").write_text("# Lessons\n\n[a](gone.md) [b](tutorial.md#lost)\n")
    with pytest.raises(InputError, match=r"(?s)docs/lessons.md:\d+.*gone.*lost"):
        build(project, {}, project / "data", site)
    assert "gone" not in (site / "docs/lessons.html").read_text()
    assert not list(project.glob(".site-*"))

    (site / "CNAME").write_text("mine")
    with pytest.raises(InputError, match="did not write .*CNAME"):
        build(project, {}, project / "data", site)
