import sys

from kbexpand.cli.main import main

sys.exit(main())
