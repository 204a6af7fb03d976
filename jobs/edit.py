"""`infusion run` on a cluster: python -m jobs.edit MANIFEST OUT [options]."""

import sys

from pipeline.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
