"""Runs untrusted code with no network, no inherited environment and no way to write to the host."""

from fixloop.sandbox.bubblewrap import Bubblewrap
from fixloop.sandbox.choice import SANDBOX
from fixloop.sandbox.job import SUPPORT, WORK, Exposure, Job, Limits, Owner, Result, Sandbox

__all__ = [
    "SANDBOX",
    "SUPPORT",
    "WORK",
    "Bubblewrap",
    "Exposure",
    "Job",
    "Limits",
    "Owner",
    "Result",
    "Sandbox",
]
