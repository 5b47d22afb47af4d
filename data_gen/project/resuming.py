"""Keeps the first pass over a project's tests, so that a resumed command does not repeat it."""

from pathlib import Path

from fixloop.config.environment import Overrides
from fixloop.data_gen.project.baseline import Baseline, measure
from fixloop.runtime.environment import build
from fixloop.source.tree import Tree, pack_chunks
from fixloop.storage.cache import section
from fixloop.storage.store import MANIFEST, Manifest, Record, digest, write_whole
from fixloop.tasks.projects import Project


class _Measured(Record):
    project: Project
    parameters: dict[str, dict[str, str | None]]
    seconds: float
    left_out: dict[str, int]


def measure_once(
    folder: Path, tree: Tree, name: str, overrides: Overrides, source: str = ""
) -> Baseline:
    """Measures a project once for an output folder that has been begun.

    The result is in the cache and not in the folder, since its timing holds only for this machine.
    """
    begun = Manifest.model_validate_json((folder / MANIFEST).read_bytes()).created
    given = overrides.model_dump_json(include={*Overrides.model_fields})
    key = digest(str(folder.resolve()), begun, name, source, given, pack_chunks(tree))
    path = section("baselines") / f"{key}.json"
    if path.exists():
        kept = _Measured.model_validate_json(path.read_bytes())
        environment = build(kept.project.environment)
        return Baseline(tree=tree, environment=environment, **dict(kept))
    baseline = measure(tree, name, overrides, source)
    kept = _Measured(**{field: getattr(baseline, field) for field in _Measured.model_fields})
    write_whole(path, kept.model_dump_json().encode())
    return baseline
