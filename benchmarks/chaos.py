"""The long chaos run. Needs Docker and the image local/busybox:1: see scripts/devdocker.sh.

python -m benchmarks.chaos [--episodes 1000] [--blows 60] [--seed 0]
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path

from tests.support.chaos import run_chaos
from tests.support.models import make_model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"episodes": 1000, "blows": 60, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    folder, began = Path(tempfile.mkdtemp(prefix="chaos-")), time.monotonic()
    print(f"Logs are in {folder}, and stay there if a guarantee breaks.", flush=True)
    happened = run_chaos(make_model(folder / "model"), folder, **vars(parser.parse_args()))
    print(json.dumps(happened | {"seconds": round(time.monotonic() - began)}, indent=2))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
