import json
import runpy
import subprocess
import sys
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gpu import train
from speed.architectures import gemma
from speed.random_models import random_base, random_step
from speed.train import race
from speed.trainers import Lap, parity

from fixloop.train.kernels import attention

pytestmark = pytest.mark.model
SCRIPT = Path(__file__).parents[2] / "scripts/gpu_check.py"


@pytest.fixture
def main(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # The script sets it, and this puts it back.
    return runpy.run_path(str(SCRIPT))["main"]


def test_the_tiny_mode_runs_every_part(main, monkeypatch, capsys):
    # On a CPU with bfloat16, rounding alone would move the gradient by some percent.
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert main(["--tiny"]) == 0
    parts = json.loads(capsys.readouterr().out)["parts"]
    assert parts["train"]["gradient_difference"] < 1e-4
    assert parts["decode"]["batches"]["4"]["written_tokens_per_second"] > 0
    assert len(parts["commands"]["grpo"]["reward"]) == 2


def test_a_bare_machine_runs_what_it_can_and_names_the_rest():
    missing = ["pydantic", "trl", "bitsandbytes", "datasets", "cachetools", "uv", "pytest"]
    start = f"import runpy, sys; sys.modules |= dict.fromkeys({missing})"
    code = f"{start}; runpy.run_path({str(SCRIPT)!r}, run_name='__main__')"
    ended = subprocess.run([sys.executable, "-c", code, "--tiny"], capture_output=True, text=True)
    assert ended.returncode == 3, ended.stderr
    parts = json.loads(ended.stdout)["parts"]
    assert parts.pop("attention")["passed"]
    assert all("is not installed" in part["not_run"] for part in parts.values())


def test_a_kernel_that_forgets_the_window_fails_it(monkeypatch):
    def kernel(query, key, value, window, scale):
        return attention.banded_attention(query, key, value, key.shape[1], scale)

    monkeypatch.setattr(attention, "choose", lambda *_: kernel)
    assert not parity(partial(random_base, gemma(2, 64)), random_step(1, 64))["passed"]


def test_the_peer_is_the_fastest_that_has_the_memory():
    errors = {"trl-padded": torch.OutOfMemoryError(), "trl": BrokenProcessPool()}

    def run(function, name, *given):
        if function is parity:
            return {"passed": True}
        if name in errors:
            raise errors[name]
        return Lap(2 if name == "trl-padding-free" else 4, 1, 1, "cpu", 1, np.ones(2))

    result = race(None, [random_step(2, 64)], None, run=run)
    assert (result["peer"], set(result["skipped"])) == ("trl-padding-free", set(errors))


def test_a_part_that_crashes_fails_it_and_the_next_still_runs(main, monkeypatch, capsys):
    monkeypatch.setattr(train, "lap", lambda *_: 1 / 0)
    assert main(["--tiny", "train", "attention"]) == 1
    parts = json.loads(capsys.readouterr().out)["parts"]
    assert "ZeroDivisionError" in parts["train"]["error"] and parts["attention"]["passed"]


@pytest.mark.parametrize(
    ("fitting", "peers_loss", "passed"), [(128, 1, True), (127, 1, False), (128, 1.1, False)]
)
def test_what_is_planned_must_fit_and_agree_with_trl(monkeypatch, fitting, peers_loss, passed):
    def lap(name, model, steps, settings):
        if len(steps[0][0].ids) > fitting:
            raise torch.OutOfMemoryError
        return Lap(1, 1, 1, "cpu", 1 if name == "fixloop" else peers_loss, np.ones(2))

    monkeypatch.setattr(train, "lap", lap)
    assert train.check(tiny=True)["passed"] == passed


def test_without_a_card_it_says_so(main, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert main([]) == 3
