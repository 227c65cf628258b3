"""Files, text, digests, settings and progress bars. Nothing here knows of images or runs."""
