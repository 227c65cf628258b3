"""The folder that a program finds first on its path."""
