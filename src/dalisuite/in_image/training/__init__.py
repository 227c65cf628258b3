"""Models and training loops. All of it runs inside the images."""
