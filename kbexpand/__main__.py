"""The program, as `python -m kbexpand`."""

import sys

from kbexpand.cli.main import main

sys.exit(main())
