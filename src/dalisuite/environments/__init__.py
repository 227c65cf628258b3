"""Apptainer, images and the machine that they run on."""
