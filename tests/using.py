"""Photos to train on, and what a run and `predict` each say of them."""

import csv
import json
import re

import numpy as np
from PIL import Image, ImageDraw
from working import CHECKOUT, succeed

RESNET = "timm/resnet18.a1_in1k"
SHAPES = ("bars", "disc", "frame")


def draw_shapes(folder, each=15, seed=0):
    """Class folders of JPEGs in many sizes, where neither colour nor place tells the class."""
    random = np.random.default_rng(seed)
    for shape in SHAPES:
        (folder / shape).mkdir(parents=True)
        for index in range(each):
            size = random.integers(90, 130, 2)
            image = Image.new("RGB", tuple(size), tuple(random.integers(0, 100, 3)))
            pen, colour = ImageDraw.Draw(image), tuple(random.integers(150, 256, 3))
            left, top = size // 2 - random.integers(22, 38, 2)
            if shape == "bars":
                for y in range(top, top + 60, 16):
                    pen.rectangle((left, y, left + 60, y + 6), colour)
            elif shape == "disc":
                pen.ellipse((left, top, left + 60, top + 60), colour)
            else:
                pen.rectangle((left, top, left + 60, top + 60), outline=colour, width=6)
            image.save(folder / shape / f"{index}.jpg")


def scored(run, packed, source):
    """For each file of the test split: its class, the run's guess, and its class's probability."""
    classes = json.loads((packed / "manifest.json").read_text())["classes"]
    origins = list(map(json.loads, (packed / "origins.jsonl").read_text().splitlines()))
    stored = np.load(run / "predictions.npz")
    rows = zip(
        *(stored[k] for k in ("ids", "labels", "predicted", "label_probability")), strict=True
    )
    files = {f"{file.parent.name}/{file.name}": file for file in source.glob("*/*")}
    return {
        str(files["/".join(origins[sample].split("/")[-2:])]): (classes[label], classes[guess], p)
        for sample, label, guess, p in rows
    }


def rows_of(done):
    header, *rows = csv.reader(done.stdout.splitlines(), delimiter="\t")
    assert header == ["source", "predicted", "probability"]
    return rows


def require_the_runs_predictions(model, expected, cwd):
    on_cpu = {"CUDA_VISIBLE_DEVICES": ""}  # as the run was, since a GPU multiplies in TF32
    rows = rows_of(succeed("predict", model, *expected, "--top", 100, cwd=cwd, **on_cpu))
    for file, (label, guess, probability) in expected.items():
        guesses = {name: float(p) for source, name, p in rows if source == file}
        assert next(iter(guesses)) == guess
        assert abs(guesses[label] - probability) < 1e-4 and abs(sum(guesses.values()) - 1) < 1e-4


def page_program(index, scratch, *arguments):
    """The classes that a program of docs/using-a-model.md prints, with no dalisuite to import."""
    page = (CHECKOUT / "docs" / "using-a-model.md").read_text()
    program = scratch / "program.py"
    program.write_text(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[index])
    quiet = {"APPTAINERENV_ORT_DISABLE_TELEMETRY": "1", "APPTAINERENV_XDG_CACHE_HOME": str(scratch)}
    done = succeed("python", "flax", "-I", program, *arguments, **quiet)
    return dict(line.split("\t") for line in done.stdout.splitlines())
