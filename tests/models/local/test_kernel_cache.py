"""The CPU kernels that are kept for shapes which have gone by."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.model

PRODUCTS = """
import torch
from fixloop.models.local.linears import pack_linears

model = torch.nn.Sequential(torch.nn.Linear(8, 8).requires_grad_(False))
pack_linears(model)
for shapes in range(40, 340), [339], [40]:
    print("next", flush=True)
    for rows in shapes:
        model(torch.ones(rows, 8))
"""


@pytest.mark.parametrize(("limit", "compiles_again"), [(None, True), ("1024", False)])
def test_an_old_shapes_kernel_is_dropped_unless_the_user_keeps_more(limit, compiles_again):
    env = {name: value for name, value in os.environ.items() if "CACHE_CAPACITY" not in name}
    env["ONEDNN_VERBOSE"] = "profile_create"
    if limit:
        env["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] = limit
    printed = subprocess.check_output([sys.executable, "-c", PRODUCTS], env=env, text=True)
    _, new, recent, old = ("cache_miss" in part for part in printed.split("next\n"))
    assert (new, recent, old) == (True, False, compiles_again)
