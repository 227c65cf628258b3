"""Python imports this as it starts, so it reaches a program and all of its children."""

import importlib.machinery
import importlib.util
import os
import sys

from dalisuite.programs import hooks

hooks.install()

# This file hides the one that an image or a user may have.
_others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
if (_spec := importlib.machinery.PathFinder.find_spec(__name__, _others)) and _spec.loader:
    _spec.loader.exec_module(importlib.util.module_from_spec(_spec))
