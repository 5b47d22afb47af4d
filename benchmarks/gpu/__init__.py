"""The parts of scripts/gpu_check.py. Each has `check(tiny)`, whose result says if it `passed`."""


class CannotRun(Exception):
    """This machine lacks something that a part needs."""
