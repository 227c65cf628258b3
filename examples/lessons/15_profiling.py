# %% [markdown]
# # 15. Finding a slow stage
#
# A slow pipeline raises no error: the program just waits. The command
# [`daliaudit profile`](../../docs/profiling.md) runs a program as it is, and says whether it waits
# and for which operator. This lesson draws some photos, and writes a program that takes blurred
# crops of them.

# %%
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

folder = tempfile.TemporaryDirectory()
photos = Path(folder.name, "photos", "fractal")
photos.mkdir(parents=True)
for number in range(8):
    fractal = Image.effect_mandelbrot((200, 150), (-2, -1, 1, 1), 10 + number)
    fractal.convert("RGB").save(photos / f"{number}.jpg")

PROGRAM = """\
import time
from nvidia.dali import fn
from nvidia.dali.plugin.jax import data_iterator

@data_iterator(output_map=["images", "labels"])
def photos():
    files, labels = fn.readers.file(file_root="photos")
    images = fn.decoders.image(files, device="mixed")
    images = {first}
    images = {second}
    images = fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip())
    return images, labels.gpu()

for step, batch in zip(range(12), photos(batch_size=8, num_threads=1)):
    time.sleep(0.01)  # in place of a training step
"""


def profile(**stages):
    """In a shell, this is `daliaudit profile --json profile.json python train.py`."""
    Path(folder.name, "train.py").write_text(PROGRAM.format(**stages))
    command = ["daliaudit", "profile", "--json", "profile.json", sys.executable, "train.py"]
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=folder.name, stderr=subprocess.PIPE, text=True
    )
    print(done.stderr)
    done.check_returncode()
    return json.loads(Path(folder.name, "profile.json").read_text())


# %% [markdown]
# ## The trap: work on pixels that are thrown away
#
# The last lines say how long the program waited. The first table ranks the operators by what each
# costs for a sample, with its line. The second has the pipeline's speed with other settings.

# %%
slow = profile(
    first="fn.gaussian_blur(images, sigma=3.0)",
    second="fn.random_resized_crop(images, size=48)",
)

# %% [markdown]
# More threads would share the work out, but the first table shows that most of it is needless. Line
# 9 blurs 30,000 pixels, and the next line keeps 2,304. So crop first, and blur the small image,
# with a `sigma` that has shrunk about as much as the image.

# %%
mended = profile(
    first="fn.random_resized_crop(images, size=48)",
    second="fn.gaussian_blur(images, sigma=1.0)",
)

# %% [markdown]
# ## Check
#
# The blur was the costliest operator, and the pipeline now takes less than half of the CPU time.

# %%
before, after = (each["pipelines"][0]["whole_cpu_us_per_sample"] for each in (slow, mended))
print(f"{before:,.0f} µs for a sample before, and {after:,.0f} after")
assert (slow["operators"][0]["name"], slow["operators"][0]["line"]) == ("fn.gaussian_blur", 9)
assert after < before / 2
