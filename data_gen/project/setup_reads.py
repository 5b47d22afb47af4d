"""Finds the source files that a project's setup command does not depend on."""

from dataclasses import replace

from fixloop.data_gen.project.baseline import Baseline
from fixloop.data_gen.project.forking import events
from fixloop.data_gen.project.layout import source_files
from fixloop.runtime.launcher import SETUP_SECONDS


def unread_by_setup(baseline: Baseline) -> set[str]:
    """The source files that the setup command is seen not to read. Empty if in doubt."""
    lock = baseline.environment.lock
    before_setup = replace(baseline.environment, lock=lock.model_copy(update={"setup": None}))
    request = {"setup": lock.setup, "sources": source_files(baseline.tree)}
    found = events(before_setup, "fixloop_setup", baseline.tree, request, SETUP_SECONDS)
    return {path for event in found if event.get("event") == "unread" for path in event["paths"]}
