"""The contact sheet: a row of small images for each class."""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from dalisuite.common.files import replacing

COLUMNS, MOST_ROWS = 10, 100
_TILE, _GAP, _CAPTION = 96, 4, 22


def thumbnail(image: Image.Image) -> Image.Image:
    scale = _TILE / max(image.size)
    size = (max(round(image.width * scale), 1), max(round(image.height * scale), 1))
    # Small images keep their hard pixels, which is how the model gets them.
    return image.resize(size, Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BICUBIC)


def draw_sheet(rows: list[tuple[str, list[Image.Image]]], path: Path) -> None:
    """`rows` holds a caption and thumbnails for each class."""
    from matplotlib import get_data_path

    font = ImageFont.truetype(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), 14)
    step, height = _TILE + _GAP, _CAPTION + _TILE + _GAP
    sheet = Image.new("RGB", (_GAP + COLUMNS * step, _GAP + len(rows) * height), "white")
    for row, (caption, thumbnails) in enumerate(rows):
        ImageDraw.Draw(sheet).text((_GAP, _GAP + row * height), caption[:150], "black", font)
        for column, image in enumerate(thumbnails):
            sheet.paste(image, (_GAP + column * step, _CAPTION + row * height))
    with replacing(path) as scratch:
        sheet.save(scratch, "PNG")
