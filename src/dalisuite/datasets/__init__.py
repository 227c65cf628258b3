"""Turn images and labels from any source into packed splits. See docs/own-images.md."""
