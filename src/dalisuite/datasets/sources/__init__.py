"""One reader per source format. `detect.open_source` picks among them by content."""
