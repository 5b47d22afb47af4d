"""The result of `train`, and its printed form."""

from statistics import fmean

from fixloop.config.episode import Toolset
from fixloop.config.train import Method
from fixloop.train.data.preparing import Counts
from fixloop.train.data.report import ReadReport

_LISTED = 3


class Trained(Counts):
    loss: float
    """The mean over the last tenth of the steps."""
    first_loss: float
    held_out_loss: float | None
    held_out_by_task: dict[str, float]
    device: str
    processes: int
    tokens_per_second: float
    peak_memory: int
    """Peak memory in bytes: of tensors on a GPU, and of the whole process on a CPU."""
    functions: tuple[str, ...]
    """The functions that this run, or the adapter that it started from, was trained to fix."""
    read: tuple[ReadReport, ...] = ()
    tools: Toolset = "compact"
    """The toolset that the adapter runs with by default."""
    method: Method = "sft"
    reward: tuple[float, ...] = ()
    """For GRPO, the mean reward of each step."""
    no_signal: float | None = None
    """For GRPO, the share of groups whose rollouts all got the same reward."""
    checkpoints: tuple[int, ...] = ()
    """The steps whose adapters are kept."""
    parent: str | None = None
    """The adapter that the run started from, relative to this one's folder."""

    def describe(self) -> str:
        if self.no_signal is not None:
            return self._describe_rewards(self.no_signal)
        text = f"{self._length}: loss {self.first_loss:.3f} to {self.loss:.3f}."
        if self.held_out_loss is None:
            return text
        losses = self.held_out_by_task
        worst = sorted(losses, key=losses.__getitem__, reverse=True)[:_LISTED]
        listed = ", ".join(f"{task} {losses[task]:.3f}" for task in worst)
        return f"{text}\nHeld-out loss: {self.held_out_loss:.3f}. The highest: {listed}."

    @property
    def _length(self) -> str:
        return f"Trained for {self.steps} step{'s' * (self.steps != 1)}"

    def _describe_rewards(self, no_signal: float) -> str:
        tenth = max(self.steps // 10, 1)
        first, last = fmean(self.reward[:tenth]), fmean(self.reward[-tenth:])
        text = f"{self._length}: reward {first:.3f} to {last:.3f}."
        if no_signal < 1:
            return f"{text}\n{no_signal:.0%} of the groups had no signal: their rewards were equal."
        return (
            f"{text}\nNothing was learnt: in every group, all rewards were equal. Start --from an "
            "adapter that sometimes succeeds, or choose tasks with `fixloop tasks select`."
        )
