"""One thin module for each DVC stage: read params, open inputs, call the library, write outputs."""

import gc
import sys
import time
from pathlib import Path

gc.disable()  # until `run`: collecting while torch is imported costs a quarter of its time
STARTED = time.time()
ROOT = Path(__file__).resolve().parent.parent

# A stage must run the code that DVC hashed. In an experiment's temporary copy, an installed
# fewmany would be the workspace's code instead.
sys.path.insert(0, str(ROOT / "pipeline"))
