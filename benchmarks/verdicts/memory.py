"""The peak memory of `compare`, with and without its page, on the made-up runs of report.py.

python benchmarks/verdicts/memory.py [EPISODES]
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from report import varied, views
from scale import measured

from fixloop.storage.scratch import scratch


def main(episodes: int) -> None:
    with scratch() as folder:
        runs = [folder / "old", folder / "new"]
        for run, skill in zip(runs, (0.3, 0.5), strict=True):
            varied(run, episodes // 2, skill, replies=views())
        for name, flags in {"compare": [], "page": ["-o", folder / "report.html"]}.items():
            found = measured(folder, name, ["compare", *runs, *flags])
            print(f"{name}: {found['driver_peak_mib']} MiB, {found['cpu_seconds']} s", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
