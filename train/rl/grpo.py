"""TRL's GRPO trainer, on rollouts from our own episode loop and decoder."""

import warnings
from collections.abc import Sequence
from typing import Any

import datasets
import torch
import transformers
import trl
from torch import Tensor

from fixloop.agent.episode import opening
from fixloop.config.eval import Decoding
from fixloop.console.progress import say
from fixloop.errors import BadInput
from fixloop.models.chat import Chat
from fixloop.models.local.loading import free_memory
from fixloop.train.arguments import arguments
from fixloop.train.job import Job
from fixloop.train.planning.architecture import add_adapters
from fixloop.train.planning.memory import Memory
from fixloop.train.planning.shapes import context
from fixloop.train.result import Trained
from fixloop.train.rl.curriculum import count_steps
from fixloop.train.rl.guards import Guarded
from fixloop.train.rl.reward import reward
from fixloop.train.rl.rollouts import Grader, Rollout, Rollouts
from fixloop.train.rl.sampling import Sampled, SamplingModel


def train(grader: Grader, job: Job) -> Trained:
    settings = job.settings
    tokenizer, chat, config = job.open_chat()
    decoding = Decoding(
        turn_tokens=settings.turn_tokens,
        context_tokens=min(settings.max_tokens, context(config)),
        temperature=settings.temperature,
    )
    task_ids = _fitting(grader, chat, decoding)
    memory, base = job.size_up(config, None), job.load_base()
    model = SamplingModel(base, chat, settings, decoding)
    rollouts = Rollouts(grader, task_ids, model, settings, job.folder)
    steps = count_steps(len(task_ids), settings)
    return job.fit(
        GrpoTrainer(base, tokenizer, rollouts, steps, job, memory), chat, rollouts.counts
    )


def _fitting(grader: Grader, chat: Chat, decoding: Decoding) -> list[str]:
    """The tasks whose first turn fits the context."""
    found = [
        task_id
        for task_id in grader.task_ids
        if decoding.room(len(chat.prompt(opening(grader.task(task_id).issue, grader.episode))))
    ]
    if lost := len(grader.task_ids) - len(found):
        message = (
            f"In {lost} of {len(grader.task_ids)} tasks, a first turn does not fit "
            f"{decoding.context_tokens} tokens. Raise --max-tokens, or lower --turn-tokens."
        )
        if not found:
            raise BadInput(message)
        say(f"train: {message} They are left out.")
    return found


class GrpoTrainer(Guarded, trl.GRPOTrainer):  # type: ignore[misc]
    """Makes one update from each batch of rollouts, so training is on-policy.

    To TRL a rollout is one row: its sampled tokens, from which it finds the advantages and the
    loss's normaliser. The loss, a sum over tokens, is then taken over each of the rollout's
    sequences in turn, with all but the sampled tokens masked.
    """

    def __init__(
        self, base: Any, tokenizer: Any, rollouts: Rollouts, steps: int, job: Job, memory: Memory
    ) -> None:
        settings = job.settings
        transformers.set_seed(settings.seed)
        self.memory, self.tokens = memory, 0
        self.held_out: dict[str, float] = {}
        self._rollouts = rollouts
        self._played: Sequence[Rollout | None] = ()
        self._logprobs = torch.empty(0)
        args = arguments(
            trl.GRPOConfig,
            settings,
            steps,
            memory.device,
            job.checkpoints,
            gradient_accumulation_steps=settings.accumulate,
            num_generations=settings.group_size,
            temperature=settings.temperature,
            loss_type="dapo",
            # Scaling by a group's deviation would make the reward's small terms as large as a fix.
            scale_rewards="none",
            router_aux_loss_coef=0.0,
            ignore_data_skip=True,
        )
        # The prompts are placeholders, since a step's tasks depend on the earlier steps' rewards.
        prompts = [""] * (steps * settings.accumulate // settings.group_size)
        with warnings.catch_warnings(action="ignore"):  # That `rollout_func` is experimental.
            super().__init__(
                model=add_adapters(base, settings),
                reward_funcs=_episode_reward,
                args=args,
                processing_class=tokenizer,
                train_dataset=datasets.Dataset.from_dict({"prompt": prompts}),
                rollout_func=self._roll_out,
            )
        self.remove_callback(transformers.PrinterCallback)

    def _roll_out(self, *unused: Any) -> dict[str, list[Any]]:
        step = self.state.global_step + 1
        self._played = self._rollouts.play(self.model, step)
        free_memory()
        for name, share in self._rollouts.shares(step).items():
            self._metrics["train"][name].append(share)
        pad = [self._tokenizer.pad_token_id]
        sampled = [
            [s.ids[at] for s in rollout.sequences for at in s.logprobs] if rollout else []
            for rollout in self._played
        ]
        return {
            "prompt_ids": [pad for _ in sampled],
            "completion_ids": [ids or pad for ids in sampled],
            "env_mask": [[1] * len(ids) or [0] for ids in sampled],
            "logprobs": None,  # type: ignore[dict-item]
            "score": [reward(rollout.outcome) if rollout else None for rollout in self._played],
        }

    def _generate_and_score_completions(self, inputs: Any) -> Any:
        """Numbers the rows, which TRL then shuffles."""
        rows = super()._generate_and_score_completions(inputs)
        return rows | {"number": torch.arange(len(inputs), device="cpu")}

    def training_step(self, model: Any, inputs: Any, *unused: Any) -> Tensor:
        model.train()
        row = self._prepare_inputs(inputs)
        self._step += 1
        rollout, loss = self._played[int(row["number"])], torch.zeros((), device=self.args.device)
        # With no advantage there is no gradient. Yet the optimiser needs one pass in each step.
        is_needed = row["advantages"].abs() > 1e-6 or not self._metrics["train"]["logprob_gap"]
        for sequence in rollout.sequences if rollout and is_needed else ():
            loss += self._learn(sequence, row)
        return loss

    def _learn(self, sequence: Sampled, row: dict[str, Tensor]) -> Tensor:
        start, device = min(sequence.logprobs), self.args.device
        ids = torch.tensor([sequence.ids], device=device)
        mask = torch.zeros_like(ids)
        mask[0, [*sequence.logprobs]] = 1
        part = {
            "prompt_ids": ids[:, :start],
            "prompt_mask": torch.ones_like(ids[:, :start]),
            "completion_ids": ids[:, start:],
            "completion_mask": torch.ones_like(ids[:, start:]),
            "tool_mask": mask[:, start:],
        }
        loss = self.backward(self.compute_loss(self.model, row | part))
        trained = self._logprobs[mask[:, start:].bool()].tolist()
        pairs = zip(trained, sequence.logprobs.values(), strict=True)
        self._metrics["train"]["logprob_gap"] += [abs(new - old) for new, old in pairs]
        self.tokens += len(sequence.ids)
        return loss

    def _get_per_token_logps_and_entropies(self, *given: Any, **named: Any) -> Any:
        found = super()._get_per_token_logps_and_entropies(*given, **named)
        self._logprobs = found[0].detach()
        return found

    def evaluate(self, *unused: Any, **unnamed: Any) -> dict[str, float]:
        """Does nothing: no task is held out, since every step's reward is on new rollouts."""
        return {}


def _episode_reward(score: list[float | None], **unused: Any) -> list[float | None]:
    """TRL leaves a rollout whose reward is None out of its group's mean."""
    return score
