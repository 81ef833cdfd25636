"""Run the stage that DVC names in the environment."""

import gc
import os
from pathlib import Path

from fewmany.runtime.errors import FewmanyError, plain_errors
from fewmany.runtime.seeds import read_params
from stages.fingerprint import write_all
lazy from stages.stage import run

gc.disable()  # until the stage is imported: collecting meanwhile costs a quarter of torch's time
with plain_errors():
    if "DVC_STAGE" not in os.environ:
        raise FewmanyError("run this with `dvc repro`, or set DVC_STAGE to the stage's name")
    name = os.environ["DVC_STAGE"].rpartition("dvc.yaml:")[2]
    if name == "fingerprint":
        write_all(read_params(Path("params.yaml")))
    else:
        run(name)
