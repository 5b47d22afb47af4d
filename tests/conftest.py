"""Keeps the tests' environments out of the user's cache, and avoids costs that every test pays."""

import compileall
import gc
import os
import re
from pathlib import Path

import pytest

from fixloop.config.environment import Overrides
from fixloop.data_gen.project.baseline import measure

TESTS = Path(__file__).parent
IS_WORKER = "PYTEST_XDIST_WORKER" in os.environ
SLOW_FILES = {
    "cli/test_cli.py",
    "data_gen/injection/test_mutate.py",
    "data_gen/test_generate.py",
    "parallel/test_cluster.py",
    "test_api.py",
    "test_faults.py",
    "test_install.py",
    "train/export/test_serving.py",
    "train/test_families.py",
    "train/test_trainer.py",
}
"""These run first, so that no worker starts one when the others have almost finished."""

if IS_WORKER:  # Torch's threads spin while one of them lacks a core.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_sessionstart():
    """Compiles fixloop once. Under PYTHONDONTWRITEBYTECODE, each subprocess would do it again."""
    if not IS_WORKER:
        run_elsewhere = re.compile("/(guest|samples|templates)/")
        for folder in ("src", "data_gen", "train", "eval", "configs"):
            compileall.compile_dir(TESTS.parent / folder, rx=run_elsewhere, quiet=2)


def pytest_collection_modifyitems(items):
    slow = {TESTS / name for name in SLOW_FILES}
    items.sort(key=lambda item: item.path not in slow)


def pytest_collection_finish():
    """Spares each full garbage collection a walk over torch and the other imported modules."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One cache for all the workers of a run, so that each environment is built once."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FIXLOOP_CACHE", str((base.parent if IS_WORKER else base) / "cache"))
        yield


@pytest.fixture(scope="session")
def measure_once():
    """`measure`, which runs a project's suite only the first time that it sees the project."""
    baselines = {}

    def remembered(tree, name, overrides, source):
        flags = overrides.model_dump_json(include={*Overrides.model_fields})
        key = frozenset(tree.items()), name, flags, source
        if key not in baselines:
            baselines[key] = measure(tree, name, overrides, source)
        return baselines[key]

    return remembered


@pytest.fixture(scope="module")
def shared_baselines(measure_once):
    """Lets `mutate` in this process reuse baselines. For tests that need tasks only as input."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fixloop.data_gen.project.resuming.measure", measure_once)
        yield
