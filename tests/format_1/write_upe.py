"""Writes what a release stored as `upe` into the folder that it is given, from the dataset in `stored/`.

`upe/1` is of b3283fb and `upe/2` of 642bace, both without their tensors, which are large.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from write import INTERRUPTED, benchkit

SETTINGS = ["epochs=2", "augment.resize=24", "augment.brightness=0.3", "augment.saturation=0.2"]
RUN = "run --dataset crops --method upe --recipe fast --set " + " --set ".join(SETTINGS)
GATE = f'[[runs]]\nmethod = "upe"  # Ours.\ndataset = "crops"\nrecipe = "fast"\nset = {json.dumps(SETTINGS)}\n'

if __name__ == "__main__":
    shutil.copytree(Path(__file__).resolve().with_name("stored") / "home", Path(sys.argv[1], "home"))
    os.chdir(sys.argv[1])
    os.environ.update(BENCHKIT_HOME="home", BENCHKIT_MIRROR="none", OMP_NUM_THREADS="1")
    benchkit(RUN)
    benchkit(f"{RUN} --seed 1", "-c", INTERRUPTED, "2")
    benchkit("speed --method upe --resolution 64x48")
    Path("gate.toml").write_text(GATE)
    benchkit("check --baseline gate.toml --update")
    shutil.rmtree("home")
