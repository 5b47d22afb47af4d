"""The names that `run` uses in its folder. Each policy's run lies beside them."""

from fixloop.storage.store import MANIFEST

TRAIN_TASKS = "train-tasks"
EVAL_TASKS = "eval-tasks"
VALIDATION_TASKS = "validation-tasks"
TRAIN_SPLIT = "train-split"
"""The training tasks that are left when validation tasks are held out of them."""
TASK_PARTS = "task-parts"
DATA = "data"
ADAPTER = "adapter"
VALIDATION = "validation-runs"
PILOT = "teacher-pilot"
EXAMPLE_TRIAL = "example-trial"
REPORT = "report.html"

ALWAYS_TAKEN = frozenset(
    {TRAIN_TASKS, EVAL_TASKS, VALIDATION_TASKS, TRAIN_SPLIT, TASK_PARTS}
    | {PILOT, DATA, ADAPTER, VALIDATION, EXAMPLE_TRIAL, REPORT, MANIFEST}
)


def round_name(number: int) -> str:
    return f"round-{number}"
