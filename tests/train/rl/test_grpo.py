from functools import partial

import pytest
import torch
from safetensors.torch import load_file

from fixloop.config import EpisodeSettings, TrainSettings
from fixloop.errors import BadInput, MachineFault
from fixloop.models.local import loading
from fixloop.train.curves import read_curves
from fixloop.train.job import Job, Material
from fixloop.train.kernels.parity import take_gradient
from fixloop.train.planning import devices
from fixloop.train.rl import grpo
from fixloop.train.rl.reward import Outcome, reward
from support.calc import TASK
from support.models import save_family

pytestmark = pytest.mark.model

SMALL = {"method": "grpo", "accumulate": 4, "group_size": 4, "turn_tokens": 3, "batch": 1}


class AlternatingGrader:
    """A random model fixes nothing, so this takes every other episode for a fix."""

    task_ids = (TASK.id,)
    episode = EpisodeSettings(tools="compact", protocol="bash", max_turns=2)

    def __init__(self, failing=()):
        self.failing, self.calls = failing, 0

    def task(self, task_id):
        return TASK

    def grade(self, trajectory):
        self.calls += 1
        if self.calls in self.failing:
            raise MachineFault("no room")
        return Outcome(self.calls % 2 == 0, (), False, False)


@pytest.fixture(autouse=True)
def float32(monkeypatch):
    for module in (loading, devices):
        monkeypatch.setattr(
            module, "device_and_dtype", lambda: (torch.device("cpu"), torch.float32)
        )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_family("smollm2", tmp_path_factory.mktemp("model"))


def train(model, folder, grader=None, **fields):
    settings = TrainSettings(**SMALL | {"learning_rate": 1e-2, "checkpoint_seconds": 0} | fields)
    job = Job(Material("tasks", None, "compact", ()), str(model), folder, settings, None)
    return job.run(partial(grpo.train, grader or AlternatingGrader()))


@pytest.mark.parametrize("family", ["qwen3", "gemma4"])
def test_sampled_and_trained_log_probabilities_agree_as_the_weights_move(family, tmp_path):
    base = save_family(family, tmp_path / "base")
    trained = train(base, tmp_path / "out", max_steps=2, temperature=0.7, batch=4)
    curves = read_curves(tmp_path / "out")
    assert curves[0].no_signal == 0 and trained.checkpoints == (1,)
    assert max(point.logprob_gap for point in curves) < 1e-3
    assert trained.reward == tuple(point.resolved for point in curves)


def test_the_gradient_is_the_advantage_on_sampled_tokens_alone(model, tmp_path, monkeypatch):
    seen = []

    def compare(trainer, *unused):
        ours, played = take_gradient(trainer.model), [*filter(None, trainer._played)]
        mean = sum(reward(rollout.outcome) for rollout in played) / len(played)
        count = sum(len(s.logprobs) for rollout in played for s in rollout.sequences)
        for rollout in played:
            for sequence in rollout.sequences:
                scores = trainer.model(torch.tensor([sequence.ids])).logits[0].log_softmax(-1)
                own = sum(scores[at - 1, sequence.ids[at]] for at in sequence.logprobs)
                (own * (mean - reward(rollout.outcome)) / count).backward()
        seen.extend([ours, take_gradient(trainer.model), played])
        return torch.zeros(())

    monkeypatch.setattr(grpo.GrpoTrainer, "_clip_grad_norm", compare)
    # The first rollout meets a fault on both of its tries, and must count for nothing.
    trained = train(
        model, tmp_path, AlternatingGrader({1, 2}), max_steps=1, accumulate=8, group_size=8
    )
    ours, expected, played = seen
    assert trained.trajectories == len(played) == 7
    assert {len(rollout.sequences) for rollout in played} == {1, 2}  # Some turns are re-encoded.
    assert (ours - expected).norm() < 1e-3 * expected.norm()


def test_a_failing_machine_stops_the_run_and_it_resumes_to_the_same_weights(model, tmp_path):
    whole = train(model, tmp_path / "whole", max_steps=3)
    with pytest.raises(MachineFault, match="4 of 4 rollouts of step 3 were not scored"):
        train(model, tmp_path / "broken", AlternatingGrader(range(9, 99)), max_steps=3)
    # As if it had been killed while it saved step 2, which it must then play again.
    (tmp_path / "broken/checkpoints/checkpoint-2/trainer_state.json").unlink()
    resumed = train(model, tmp_path / "broken", grader := AlternatingGrader(), max_steps=3)
    assert (grader.calls, resumed.reward, resumed.trajectories) == (8, whole.reward, 12)
    weights = [load_file(tmp_path / n / "adapter_model.safetensors") for n in ("whole", "broken")]
    torch.testing.assert_close(*weights, rtol=0, atol=1e-6)


def test_tasks_that_do_not_fit_the_context_are_refused(model, tmp_path):
    with pytest.raises(BadInput, match="In 1 of 1 tasks, a first turn does not fit 20 tokens"):
        train(model, tmp_path, max_tokens=20)
