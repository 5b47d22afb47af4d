"""Takes real projects to trajectories and prints a table of what came of each.

    python benchmarks/targets.py FOLDER [--stages N] [NAME ...]

Only FastAPI's template gets flags. It needs PostgreSQL, and python3.14 on PATH.
A target is asked for 20 tasks, which are then checked. A first try is asked for two.
A stage that has finished keeps its figures, so use a new folder for a new measurement.
"""

import argparse
import json
import subprocess
import sys
from functools import partial
from itertools import islice
from pathlib import Path

from speed.clocks import timed

TARGETS = {
    "starlette": "pypi:starlette==0.41.3",
    "django-filter": "pypi:django-filter==25.1",
    "empyrical-reloaded": "pypi:empyrical-reloaded==0.5.11",
    "markupsafe": "pypi:markupsafe==3.0.2",
    "smithy-http": "https://github.com/smithy-lang/smithy-python@6924bc5d/packages/smithy-http",
    "fastapi": "https://github.com/fastapi/full-stack-fastapi-template@68adb40/backend",
}
FLAGS = {
    "fastapi": [
        "--service=postgres",
        "--setup=mkdir -p app/frontend; alembic upgrade head",
        "--env=PROJECT_NAME=App",
        "--env=SECRET_KEY=test-secret",
        "--env=FIRST_SUPERUSER=admin@example.com",
        "--env=FIRST_SUPERUSER_PASSWORD=test-password",
        "--env=EMAILS_FROM_EMAIL=app@example.com",
        "--env=FASTAPI_ENV=development",
    ]
}
FIRST_TRIES = {
    "quart": "pypi:quart==0.20.0",
    "aiofiles": "pypi:aiofiles==24.1.0",
    "django-crispy-forms": "pypi:django-crispy-forms==2.3",
    "djangorestframework-simplejwt": "pypi:djangorestframework-simplejwt==5.5.0",
    "numpy-financial": "pypi:numpy-financial==1.0.0",
    "uncertainties": "pypi:uncertainties==3.2.2",
    "simplejson": "pypi:simplejson==3.19.3",
    "wrapt": "pypi:wrapt==1.17.2",
    "itsdangerous": "https://github.com/pallets/itsdangerous@672971d6",
    "cleo": "https://github.com/python-poetry/cleo@8c3f1bbf",
}
SOURCES = TARGETS | FIRST_TRIES


def source_of(name, folder):
    """A release, or a folder of a clone at the pinned commit."""
    if SOURCES[name].startswith("pypi:"):
        return SOURCES[name]
    url, place = SOURCES[name].split("@")
    commit, _, inside = place.partition("/")
    if not (clone := folder / url.rpartition("/")[2]).exists():
        subprocess.run(["git", "clone", "--quiet", url, clone], check=True)
        subprocess.run(["git", "-C", clone, "checkout", "--quiet", commit], check=True)
    return clone / inside


def stage(record, *arguments):
    """Runs a command unless `record` has its result. Returns what it printed, and its CPU time."""
    if not record.exists():
        command = [sys.executable, "-m", "fixloop", "--workers", "1", *arguments, "--json"]
        ended, spent = timed(partial(subprocess.run, command, stdout=subprocess.PIPE))
        record.write_text(json.dumps({**json.loads(ended.stdout), "cpu_seconds": spent.cpu}))
    return json.loads(record.read_text())


def cells(name, folder):
    """Yields each stage's count and CPU minutes, and stops at a stage that fails."""
    folder.mkdir(parents=True, exist_ok=True)
    tasks, count = folder / "tasks", "20" if name in TARGETS else "2"
    source = source_of(name, folder)
    flags = ["--count", count, "-o", tasks, *FLAGS.get(name, ())]
    made = stage(folder / "mutate.json", "tasks", "mutate", source, *flags)
    yield len(made.get("tasks", [])), made["cpu_seconds"]
    if "error" in made:
        return
    if name in TARGETS:
        checked = stage(folder / "check.json", "tasks", "check", tasks)
        sound = [t for t in checked.get("tasks", []) if not (t["faults"] or t["findings"])]
        yield len(sound), checked["cpu_seconds"]
    data = stage(folder / "generate.json", "generate", tasks, "-o", folder / "data")
    yield data.get("kept", 0), data["cpu_seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Of: {', '.join(SOURCES)}.")
    parser.add_argument("--stages", type=int, default=3, help="Stop after this many.")
    given = parser.parse_intermixed_args()
    for name in given.names or SOURCES:
        found = islice(cells(name, given.folder / name), given.stages)
        counts, seconds = zip(*found, strict=True)
        minutes = " + ".join(f"{spent / 60:.1f}" for spent in seconds)
        print(f"| {name} | {' | '.join(map(str, counts))} | {minutes} |", flush=True)


if __name__ == "__main__":
    main()
