import sys

from overread_setup.cli import main

sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
sys.exit(main())
