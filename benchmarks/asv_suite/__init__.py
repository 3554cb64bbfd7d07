"""The suite that asv tracks over commits; asv.conf.json points here."""

import sys
from pathlib import Path

# asv imports this directory as a top-level package, from outside the repository.
sys.path.append(str(Path(__file__).resolve().parents[2]))
