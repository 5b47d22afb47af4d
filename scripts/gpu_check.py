"""Checks fixloop on a CUDA card, with no network and with random weights.

Each part takes under ten minutes. `--tiny` runs the same code at a small size, on any device.
"""

import argparse
import importlib
import json
import os
import sys
import time
import traceback
from contextlib import redirect_stdout
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"
sys.path.extend(
    str(Path(__file__).resolve().parents[1] / f) for f in ("src", "benchmarks", "tests")
)

import torch
from gpu import CannotRun

PARTS = ("attention", "parity", "commands", "train", "decode")
FAILED, NOT_RUN = 1, 3


def attempt(part: str, tiny: bool) -> dict:
    """Runs one part. If it crashes or lacks a package, the other parts still run."""
    started = time.monotonic()
    try:
        found = importlib.import_module(f"gpu.{part}").check(tiny)
    except ModuleNotFoundError as error:
        found = {"not_run": f"The package {error.name} is not installed."}
    except CannotRun as error:
        found = {"not_run": str(error)}
    except Exception as error:
        traceback.print_exc()
        found = {"passed": False, "error": f"{type(error).__name__}: {error}"}
    torch.cuda.empty_cache()
    state = "not run" if "not_run" in found else "passed" if found["passed"] else "FAILED"
    print(f"{part}: {state}. {found.get('not_run', '')}", flush=True)
    return found | {"seconds": time.monotonic() - started}


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Of: {', '.join(PARTS)}.")
    parser.add_argument("--tiny", action="store_true", help="a small size, which a CPU can run")
    given = parser.parse_args(argv)
    if unknown := {*given.parts} - {*PARTS}:
        parser.error(f"there is no part {min(unknown)}. Choose from {', '.join(PARTS)}")
    if not (given.tiny or torch.cuda.is_available()):
        print("PyTorch sees no CUDA card. Install a CUDA build, or use --tiny.", file=sys.stderr)
        return NOT_RUN
    with redirect_stdout(sys.stderr):
        parts = {part: attempt(part, given.tiny) for part in given.parts or PARTS}
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
    about = {"device": device, "torch": torch.__version__, "tiny": given.tiny}
    print(json.dumps(about | {"parts": parts}, indent=2))
    if not all(found.get("passed", True) for found in parts.values()):
        return FAILED
    return NOT_RUN if any("not_run" in found for found in parts.values()) else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
