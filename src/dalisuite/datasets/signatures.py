"""What a file is, by its first bytes, where it is not what was hoped for."""

import re

_IMAGE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II[*+]\0|MM\0[*+]|RIFF....WEBP|BM....\0\0\0\0|qoif|8BPS"
    rb"|....ftyp(avi[fs]|hei[cx]|mif1)|\0\0\0\x0cjP  |\xff\x4f\xff\x51|P[1-6]\s+[#\d]",
    re.S,
)
_AS_ARRAYS = "save its images and labels with numpy.savez"
_AS_IMAGES = "export its images as PNG or TIFF"
_UNREAD = {
    rb"\x80[\x02-\x05][}\](c\x95\x8a]|\(dp\d+\n": (
        "a Python pickle, which is never loaded since it can run code; if you trust it, load it "
        f"yourself and {_AS_ARRAYS}"
    ),
    rb"\x89HDF\r\n": f"an HDF5 file; {_AS_ARRAYS}",
    rb"MATLAB \d": f"a MATLAB file; {_AS_ARRAYS}",
    rb'.{4}\0{4}\{"': f"a safetensors file; {_AS_ARRAYS}",
    rb"ARROW1|\xff{4}..\0\0\x10\0\0\0": "an Arrow file; write it as Parquet, as `to_parquet` does",
    rb"SQLite format 3": "an SQLite database; write the paths and labels as CSV",
    rb"\x0a\x23\xd7\xce": "an MXNet RecordIO file; pack the images that it was made from",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    rb"7z\xbc\xaf": "a 7z archive; unpack it",
    rb"Rar!\x1a": "a RAR archive; unpack it",
    rb"PK\x07\x08": "one part of a split zip archive; unpack it",
    rb"\x28\xb5/\xfd|\x04\x22\x4d\x18": "compressed with Zstandard or LZ4; unpack it",
    rb".{128}DICM": f"a DICOM file; {_AS_IMAGES}",
    rb".{344}n[+i]1\0": f"a NIfTI volume; {_AS_IMAGES}",
    rb"SIMPLE  =": f"a FITS file; {_AS_IMAGES}",
    rb"\xff\x0a|\0\0\0\x0cJXL ": f"a JPEG XL file; {_AS_IMAGES}",
    rb"v/1\x01": f"an OpenEXR file; {_AS_IMAGES}",
    rb"%PDF-": f"a PDF; {_AS_IMAGES}",
    rb"....ftyp(isom|mp4|qt  )|RIFF....AVI |\x1aE\xdf\xa3": f"a video; {_AS_IMAGES}",
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"': (
        "JSON, and not one object to a line; write the paths and labels as CSV or as JSON lines"
    ),
}


def starts_like_image(start: bytes) -> bool:
    return _IMAGE.match(start) is not None


def impostor(start: bytes) -> str | None:
    """What a file is, if its first bytes show one of the usual stand-ins for real data."""
    text = start[:512].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not start:
        return "is empty"
    if text.startswith(b"version https://git-lfs"):
        return "is a Git LFS stub; run `git lfs pull` to fetch the real file"
    if b"<svg" in text and b"<html" not in text and text.startswith(b"<"):
        return "is an SVG drawing; export it as PNG"
    pages = (b"<!doctype", b"<html", b"<head", b"<body", b"<?xml", b"<error", b"<!--", b'{"error')
    notices = (b"404: not found", b"404 not found", b"403 forbidden", b"entry not found")
    if text.startswith(pages + notices):
        return "is a web page or a server's error page saved as a download; download it again"
    return None


def unread(start: bytes) -> str | None:
    """What it is and the next step, for a sound file of a format that no reader takes."""
    for signature, description in _UNREAD.items():
        if re.match(signature, start, re.S):
            return f"is {description}"
    return None
