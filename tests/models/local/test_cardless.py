"""The CUDA path without a card.

CPU tensors stand for the card's, and tell fixloop that they are on it. A tensor that fixloop makes
with no device goes to `meta`, so that using it with the model's fails, as it would on a card.
"""

import sys
from contextlib import closing
from dataclasses import replace
from functools import partial

import pytest
import torch

from fixloop.agent.trajectory import Demonstration, Preference
from fixloop.config import EpisodeSettings, TrainSettings
from fixloop.config.eval import Decoding
from fixloop.models.local import batch
from fixloop.models.local.cache import KVCache
from fixloop.models.local.model import LocalModel
from fixloop.storage.store import open_output
from fixloop.train import qlora
from fixloop.train.job import Job, Material
from fixloop.train.kernels import attention
from fixloop.train.planning import devices
from fixloop.train.rl import grpo
from fixloop.train.rl.reward import Outcome
from support.calc import TASK
from support.models import conversation, save_family, turn

pytestmark = pytest.mark.model

FACTORIES = ("tensor", "as_tensor", "arange", "zeros", "ones", "empty", "full", "rand", "randn")


def called_by_fixloop():
    """Outside `with torch.device(...)`, which names a device for all that it holds."""
    caller = sys._getframe(2).f_globals["__name__"]
    return caller.startswith("fixloop.") and not torch.overrides._get_current_function_mode()


@pytest.fixture(autouse=True)
def card(monkeypatch):
    def on_meta(make):
        def made(*sizes, **options):
            return make(*sizes, **({"device": "meta"} if called_by_fixloop() else {}) | options)

        return made

    # Torch lists its factories once. A list of the stand-ins would break `with torch.device(...)`.
    with torch.device("cpu"):
        torch.empty(0)
    for name in FACTORIES:
        monkeypatch.setattr(torch, name, on_meta(getattr(torch, name)))
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda _: called_by_fixloop()), False)
    device = replace(devices.card(24), dtype=devices.detect().dtype)
    monkeypatch.setattr(devices, "detect", lambda *_: device)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (batch.PASS_MEMORY + 2**22, 2**34))
    monkeypatch.setattr(attention, "choose", lambda *_: attention.banded_attention)
    torch.backends.cuda.enable_cudnn_sdp(True)
    yield
    assert not torch.backends.cuda.cudnn_sdp_enabled()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_family("gemma4", tmp_path_factory.mktemp("model"))


def train(model, folder, **fields):
    messages = conversation()[:3]
    pair = Preference(at=2, chosen=messages[2], rejected=turn("No.", query="x"))
    with open_output(folder / "data", "trajectories", {"episode": {}}) as data:
        for name in "abc":
            facts = {"task_id": name, "project": "p", "bug_class": "c", "preferences": (pair,)}
            data.append("train.jsonl", Demonstration(messages=messages, **facts))
        data.finish({})
    settings = TrainSettings(max_steps=1, held_out=0.4, learning_rate=1e-2, **fields)
    trained = qlora.train(data.path, str(model), folder / "adapter", settings)
    assert trained.held_out_loss > 0 and "24 GiB" in trained.device
    return folder / "adapter"


def test_sft_and_decoding_with_its_adapter_in_a_batch_that_fits(model, tmp_path, capsys):
    settings = Decoding(turn_tokens=4, context_tokens=4096, temperature=0.7, top_p=0.9)
    with closing(LocalModel(model, train(model, tmp_path), settings)) as local:
        written, _ = local.write(cache := KVCache(), local.chat.prompt(conversation()))
        assert written and cache.tokens and "parity check" not in capsys.readouterr().err
        # A token has 64 numbers in each of two layers. One layer keeps only a window.
        episode = 64 * (4096 + 32 + 512) * devices.detect().dtype.itemsize
        assert local.most_episodes == 2**22 // episode - 1 > 1


def test_dpo(model, tmp_path):
    train(model, tmp_path, method="dpo")


def test_grpo(model, tmp_path):
    class Grader:
        task_ids = (TASK.id,)
        episode = EpisodeSettings(tools="compact", protocol="bash", max_turns=1)
        verdicts = iter([True, False])

        def task(self, task_id):
            return TASK

        def grade(self, trajectory):
            return Outcome(next(self.verdicts), (), False, False)

    settings = TrainSettings(method="grpo", accumulate=2, group_size=2, turn_tokens=2)
    job = Job(Material("tasks", None, "compact", ()), str(model), tmp_path, settings, None)
    assert job.run(partial(grpo.train, Grader())).no_signal == 0
