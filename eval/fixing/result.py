"""The result of `fix`, as JSON fields and as lines for the terminal."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fixloop.console.escaping import one_line
from fixloop.eval.fixing.delivery import Delivery
from fixloop.eval.fixing.fix import Attempt, Attempts
from fixloop.eval.report.show import Line, patch_lines


@dataclass(frozen=True)
class FixResult:
    attempts: Attempts
    delivery: Delivery
    withheld: tuple[str, ...]
    """What was kept from the agent as secret."""
    sandbox: str
    applied: bool = False

    @property
    def attempt(self) -> Attempt:
        return self.attempts.chosen

    @property
    def billed_tokens(self) -> int:
        """The tokens of all attempts, with the prompt counted again at each turn."""
        turns = (turn for attempt in self.attempts.all for turn in attempt.trajectory.turns)
        return sum(turn.billed for turn in turns)

    @property
    def doubts(self) -> list[str]:
        """The reasons not to apply the patch. Empty if it passes every check."""
        return [*self.attempt.doubts, *self.delivery.doubts]

    def fields(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        every, choice = self.attempts.all, self.attempts.choice
        checks = [attempt.model_dump(exclude={"trajectory"}) for attempt in every]
        return self.attempt.model_dump() | {
            "attempts": len(every),
            "first_attempt_resolved": not (
                self.doubts if self.attempts.number == 1 else every[0].doubts
            ),
            "billed_tokens": self.billed_tokens,
            "selection": choice and {"choice": choice.model_dump(), "attempts": checks},
            "fixed": not self.doubts,
            "applied": self.applied,
            "patch": self.delivery.patch.decode(errors="surrogateescape"),
            "doubts": self.doubts,
            "withheld": list(self.withheld),
            "sandbox": self.sandbox,
        }

    def lines(self) -> Iterator[Line]:
        """The patch, with its secrets masked, and the result of each check."""
        attempt = self.attempt
        yield from self._choice_lines()
        yield from [("plain", ""), ("heading", "Patch"), *patch_lines(self.delivery.shown)]
        yield from [("plain", ""), ("heading", "Checks")]
        for label, check, wanted in [
            ("Reproducer before", attempt.before, False),
            ("Reproducer after", attempt.after, True),
            ("Tests", attempt.tests, True),
        ]:
            style = "dim" if not check else "good" if check.passed == wanted else "bad"
            detail = one_line(" ".join(check.detail.split())) if check else "none run"
            yield style, f"  {label}: {detail}"
        for defect in attempt.trajectory.defects:
            report = f"  Reported as wrong, and left out: {defect.test}: {defect.evidence}"
            yield "warn", one_line(report)
        for signal in attempt.signals:
            yield "warn", one_line(f"  Signal {signal.kind}: {signal.evidence}")
        if not attempt.signals:
            yield "good", "  Signals: none"

    def _choice_lines(self) -> Iterator[Line]:
        if not (choice := self.attempts.choice):
            return
        yield from [
            ("plain", ""),
            ("heading", f"Attempts ({self.billed_tokens:,} tokens as billed)"),
        ]
        for number, attempt in enumerate(self.attempts.all, 1):
            is_chosen = number == choice.chosen
            yield "good" if is_chosen else "plain", f"  {number}: {choice.describe(number)}"
            for signal in () if is_chosen else attempt.signals:
                yield "warn", one_line(f"     Signal {signal.kind}: {signal.evidence}")

    def describe(self, repo: Path, patch_file: Path | None) -> str:
        """The verdict, and whether `repo` was changed."""
        doubts = "; ".join(self.doubts)
        verdict = f"Not fixed: {doubts}." if doubts else "The patch passes every check."
        if self.applied:
            return f"{verdict} It was applied to {repo}."
        advice = "" if doubts or patch_file else " Pass --apply to write it, or -o FILE to save it."
        return f"{verdict} {repo} is unchanged.{advice}"

    def describe_file(self, patch_file: Path) -> str:
        """How to use the saved patch, or why none was saved."""
        if self.delivery.patch:
            flag = " --unidiff-zero" if self.delivery.unidiff_zero else ""
            return f"The patch is in {patch_file}, for `git apply{flag}`."
        if self.delivery.unmasked:
            return f"{patch_file} was not written, as it would show a secret: use --apply."
        return f"{patch_file} was not written, as there is no patch."
