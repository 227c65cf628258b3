"""`python -m daliaudit`."""

import sys

from daliaudit.cli import main

sys.exit(main())
