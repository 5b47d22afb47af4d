"""The data card: what was kept and rejected, as a record, a summary and a README."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_low
from typing import Self

from pydantic import Field

from fixloop.agent.trajectory import DEMONSTRATIONS
from fixloop.config.generate import INJECTED_ERRORS
from fixloop.data_gen.dataset.filters import FLAGGED
from fixloop.data_gen.dataset.rollouts import LEAKING, REFUSED, Accepted, TaskRollouts
from fixloop.data_gen.teachers.notes import exchanges, kind_of
from fixloop.data_gen.teachers.shell import changes_files
from fixloop.data_gen.templating import TEMPLATES
from fixloop.judge.verdict import UNPROTECTED
from fixloop.storage.store import REJECTED, Record, write_whole
from fixloop.tasks.projects import Project

CARD = "README.md"
LONG = 8


class Spread(Record):
    least: int
    median: int
    p90: int
    most: int
    total: int

    @classmethod
    def of(cls, values: Sequence[int]) -> Self:
        ordered, last = sorted(values), len(values) - 1
        least, median, p90, most = (ordered[round(last * part)] for part in (0, 0.5, 0.9, 1))
        return cls(least=least, median=median, p90=p90, most=most, total=sum(values))


class Provenance(Record):
    """The source and licence of a project whose code the trajectories quote."""

    name: str
    source: str
    licence: str | None
    kept: int


class Yield(Record):
    """How a model teacher did at one level of hint. Level 0 is no hint."""

    level: int
    tasks: int
    """Tasks rolled out at this level: those that no weaker hint resolved."""
    resolved: int


class Generated(Record):
    kept: int
    rejected: int
    leaking: int
    """How many rejections are tasks that failed the leak audit, and were not rolled out."""
    flagged: int
    """How many rejections are trajectories that an audit flagged, or that sought the answer."""
    reasons: dict[str, int]
    tasks: int
    covered: int
    """Tasks that have a kept trajectory."""
    classes: dict[str, int]
    projects: tuple[Provenance, ...]
    sources: dict[str, int]
    hints: dict[str, int]
    """Kept trajectories, by the level of hint that they needed."""
    recovery: dict[str, int]
    perfect: int
    long: int
    turns: Spread
    tokens: Spread
    tokenizer: str | None
    sandbox: str
    """The kind of sandbox that the episodes ran in."""
    drills: dict[str, int] = Field(default_factory=dict)
    """Kept drills, by kind. The fields above count whole trajectories only."""
    drill_tokens: int = 0
    edits: int | None = None
    """Turns with loss that change a file, in trajectories and drills."""
    thought_words: int | None = None
    """The median length of a trajectory's thoughts that carry loss."""
    yields: tuple[Yield, ...] = ()

    def describe_yields(self) -> str:
        levels = (f"level {y.level}: {y.resolved} of {y.tasks}" for y in self.yields)
        return f"Tasks resolved, by hint: {'; '.join(levels)}."

    def describe_density(self) -> str:
        rate = 10_000 * (self.edits or 0) / (self.tokens.total + self.drill_tokens)
        return (
            f"Edits with loss: {self.edits}, or {rate:.1f} in 10,000 tokens. "
            f"The median thought has {self.thought_words} words."
        )

    def describe_sandbox(self) -> str:
        caveat = f" {UNPROTECTED}." if self.sandbox == "none" else ""
        return f"Sandbox: {self.sandbox}.{caveat}"

    def describe(self) -> str:
        def listed(counts: Mapping[str, int]) -> str:
            return ", ".join(f"{name} {count}" for name, count in counts.items() if count)

        projects = (f"{p.name} {p.kept} ({p.licence or 'licence unknown'})" for p in self.projects)
        lines = [
            f"Kept {self.kept} trajectories, of {self.covered} of the {self.tasks} tasks.",
            f"Sources: {listed(self.sources)}.",
            *([f"Hint levels: {listed(self.hints)}."] if self.hints else []),
            *[self.describe_yields()] * bool(self.yields),
            f"Projects: {', '.join(projects)}.",
            f"Classes: {listed(self.classes)}.",
            f"Recovery: {listed({'none': self.perfect} | self.recovery)}.",
            f"Turns: median {self.turns.median}, most {self.turns.most}; "
            f"{self.long} past turn {LONG}.",
            f"Tokens{'' if self.tokenizer else ', estimated'}: {self.tokens.total:,} in all, "
            f"median {self.tokens.median:,}, most {self.tokens.most:,}.",
            *[f"Drills: {listed(self.drills)}; {self.drill_tokens:,} tokens."] * bool(self.drills),
            *[self.describe_density()] * (self.edits is not None),
            self.describe_sandbox(),
            *(f"Rejected {count}: {reason}." for reason, count in self.reasons.items()),
        ]
        evidence = f", and the evidence for each rejection is in {REJECTED}" * bool(self.rejected)
        return "\n".join([*lines, f"The data card is {CARD}{evidence}."])


@dataclass
class Counts:
    reasons: Counter[str] = field(default_factory=Counter)
    tasks: set[str] = field(default_factory=set)
    classes: Counter[str] = field(default_factory=Counter)
    projects: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    sources: Counter[str] = field(default_factory=Counter)
    hints: Counter[str] = field(default_factory=Counter)
    recovery: Counter[str] = field(default_factory=Counter)
    turns: list[int] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    drills: Counter[str] = field(default_factory=Counter)
    drill_tokens: int = 0
    tried: Counter[int] = field(default_factory=Counter)
    resolved: Counter[int] = field(default_factory=Counter)
    edits: int = 0
    thought_words: list[int] = field(default_factory=list)

    def played(self, rollouts: TaskRollouts, hints: int) -> None:
        """Counts a model teacher's task at each level of hint that it reached."""
        if not any(rejection.reason in (LEAKING, REFUSED) for rejection in rollouts.rejected):
            level = rollouts.level_resolved()
            self.tried.update(range(1 + (hints if level is None else level)))
            self.resolved.update([] if level is None else [level])

    def keep(self, accepted: Accepted, task_id: str, project: Project) -> None:
        row = accepted.row
        for turn, reply in exchanges(row.messages):
            if turn.loss:
                kind = kind_of(turn, reply)
                self.edits += changes_files(reply.content) if kind == "shell" else kind == "edit"
                self.thought_words += [] if row.drill else [len(turn.content.split())]
        if row.drill:
            self.drills[row.drill] += 1
            self.drill_tokens += accepted.tokens
            return
        self.tasks.add(task_id)
        self.classes[row.bug_class] += 1
        self.projects[project.name, project.source, project.licence or ""] += 1
        self.sources[row.source] += 1
        self.hints.update([f"level {accepted.hint}"] if accepted.hint else [])
        self.recovery.update(row.recovery or ["none"])
        self.turns.append(len(row.messages) // 2 - 1)
        self.tokens.append(accepted.tokens)

    def result(self, tasks: int, tokenizer: str | None, sandbox: str) -> Generated:
        return Generated(
            kept=len(self.tokens),
            rejected=self.reasons.total(),
            leaking=self.reasons[LEAKING],
            flagged=sum(n for reason, n in self.reasons.items() if reason.startswith(FLAGGED)),
            reasons=dict(self.reasons.most_common()),
            tasks=tasks,
            covered=len(self.tasks),
            classes=dict(sorted(self.classes.items())),
            projects=tuple(
                Provenance(name=name, source=source, licence=licence or None, kept=kept)
                for (name, source, licence), kept in sorted(self.projects.items())
            ),
            sources=dict(self.sources.most_common()),
            hints=dict(sorted(self.hints.items())),
            recovery={name: self.recovery[name] for name in INJECTED_ERRORS},
            perfect=self.recovery["none"],
            long=sum(turns > LONG for turns in self.turns),
            turns=Spread.of(self.turns),
            tokens=Spread.of(self.tokens),
            tokenizer=tokenizer,
            sandbox=sandbox,
            drills=dict(sorted(self.drills.items())),
            drill_tokens=self.drill_tokens,
            yields=tuple(
                Yield(level=level, tasks=count, resolved=self.resolved[level])
                for level, count in sorted(self.tried.items())
            ),
            edits=self.edits,
            thought_words=median_low(self.thought_words or [0]),
        )


def write_card(
    folder: Path, data: Generated, shares: Mapping[str, float], model: str | None
) -> None:
    template = TEMPLATES.get_template("README.md.jinja")
    text = template.render(file=DEMONSTRATIONS, data=data, shares=shares, model=model, long=LONG)
    write_whole(folder / CARD, f"{text}\n".encode())
