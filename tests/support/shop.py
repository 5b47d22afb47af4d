"""Twelve tasks in the sample project `shop`, which many tests read."""

from functools import partial
from pathlib import Path

from fixloop.config import MutateSettings
from fixloop.data_gen.injection.mutate import mutate
from fixloop.tasks.taskset import TaskSet
from support.once import built_once

SETTINGS = MutateSettings(sources=("sample:shop",), count=12, seed=3, mix="easy")


def shop_tasks(basetemp: Path) -> TaskSet:
    return TaskSet(built_once(basetemp, "shop-tasks", partial(mutate, SETTINGS)))
