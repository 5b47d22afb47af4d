"""`strip`: copies a run with all its metrics, but with no text from a project or a model."""

from pathlib import Path
from typing import Any

from fixloop.agent.trajectory import Defect
from fixloop.audit.opinion import Opinion
from fixloop.errors import BadInput
from fixloop.eval.results.diagnosis import without_text
from fixloop.eval.results.records import AttemptResult
from fixloop.eval.results.run import EPISODES, REVIEWS, Episode, Review, Run, load_run
from fixloop.judge.verdict import Verdict
from fixloop.storage.store import (
    MANIFEST,
    Record,
    digest_files,
    open_output,
    read_records,
    write_record,
    write_whole,
)

REMOVED = "(text removed)"


def strip(source: Path, folder: Path) -> Run:
    run = load_run(source, without_text)
    if folder.resolve() == source.resolve():
        raise BadInput(f"{source} would lose its trajectories. Choose another output folder.")
    files: dict[str, list[Record]] = {EPISODES: [*map(_episode, run.episodes.values())]}
    for file in source.glob(REVIEWS.format("*")):
        reviews = read_records(file, Review)
        files[file.name] = [r.model_copy(update={"opinion": _opinion(r.opinion)}) for r in reviews]
    settings = run.manifest.settings | {"stripped": digest_files(source / EPISODES)}
    with open_output(folder, "run", settings):
        for name, records in files.items():
            lines = (f"{record.model_dump_json(exclude_defaults=True)}\n" for record in records)
            write_whole(folder / name, "".join(lines).encode())
        # The run's own date and version, not the copy's.
        changes = {"settings": settings}
        if run.refused:  # A server's error may quote the prompt.
            refused = dict.fromkeys(run.refused, REMOVED)
            changes["result"] = (run.manifest.result or {}) | {"refused": refused}
        write_record(folder / MANIFEST, run.manifest.model_copy(update=changes))
    return load_run(folder)


def _episode(episode: Episode) -> Episode:
    kept = _findings(episode)
    if selection := episode.selection:
        attempts = tuple(AttemptResult(**_findings(attempt)) for attempt in selection.attempts)
        kept["selection"] = selection.model_copy(update={"attempts": attempts})
    return episode.model_copy(update=kept)


def _findings(judged: Episode | AttemptResult) -> dict[str, Any]:
    """The verdict, facts and leak audit, without their text."""
    facts, leak_audit = judged.facts, judged.boundary
    if facts.play:
        defects = tuple(Defect(test=REMOVED, evidence="") for _ in facts.play.defects)
        rollout = facts.play.model_copy(update={"defects": defects})
        facts = facts.model_copy(update={"play": rollout})
    if leak_audit:
        again = leak_audit.in_isolation and _verdict(leak_audit.in_isolation)
        looked = (REMOVED,) * len(leak_audit.looked)
        leak_audit = leak_audit.model_copy(update={"looked": looked, "in_isolation": again})
    return {"verdict": _verdict(judged.verdict), "facts": facts, "boundary": leak_audit}


def _verdict(verdict: Verdict) -> Verdict:
    """The verdict without evidence or test ids: a parametrised id quotes its inputs."""
    signals = tuple(signal.model_copy(update={"evidence": REMOVED}) for signal in verdict.signals)
    return Verdict(
        resolved=verdict.resolved,
        reason=verdict.reason,
        signals=signals,
        not_applied=verdict.not_applied,
        left_out=dict.fromkeys(verdict.left_out, REMOVED),
    )


def _opinion(opinion: Opinion) -> Opinion:
    return opinion.model_copy(update={"quote": opinion.quote and REMOVED, "answer": ""})
