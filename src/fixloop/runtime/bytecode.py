"""Keeps the bytecode of the files that job after job would otherwise compile.

It is made in a sandbox that runs none of the project's code. A job gets only the bytecode of its
own files, as they are in its own tree.
"""

import json
import marshal
from collections.abc import Callable, Hashable, Iterable, Mapping
from threading import Lock

from cachetools import LRUCache

from fixloop.sandbox import Result
from fixloop.source.tree import File, Tree

USES = 6
"""A file is compiled once so many jobs have had it. Few of a bug's own files get that far."""
_MOST_BYTES, _MOST_FILES = 24 * 2**20, 4096
_MOST_SOURCE = 3 * 2**20
"""With more source than this, a job would spend longer on unused bytecode than it saves."""

_uses: LRUCache[Hashable, int] = LRUCache(_MOST_FILES)
_compiled: LRUCache[Hashable, bytes] = LRUCache(_MOST_BYTES, getsizeof=lambda pyc: len(pyc) + 300)
_lock = Lock()


def bytecode_files(
    environment: Hashable,
    tree: Tree,
    wanted: Mapping[str, Iterable[str]],
    compile_them: Callable[[Tree, Mapping[str, str]], Result],
) -> Tree:
    """The files that `guest.fixloop_bytecode` serves, for the paths wanted of each kind.

    The kinds are `plain`, and `rewritten` by pytest.
    """
    keys = {
        (path, kind): (environment, path, kind, hash(tree[path]))
        for kind, paths in wanted.items()
        for path in paths
        if tree[path].mode != "120000"
    }
    if sum(len(tree[path].data) for path, _ in keys) > _MOST_SOURCE:
        return {}
    if due := [name for name, key in keys.items() if _is_due(key)]:
        result = compile_them({p: tree[p] for p, _ in due}, {"request.json": json.dumps(due)})
        made = result.channel.decode().splitlines() if result.exit_code == 0 else [""] * len(due)
        with _lock:
            for name, text in zip(due, made, strict=False):
                _compiled[keys[name]] = bytes.fromhex(text) if len(text) < _MOST_BYTES else b""
    found: dict[str, dict[str, bytes]] = {}
    with _lock:
        for (path, kind), key in keys.items():
            if pyc := _compiled.get(key):
                found.setdefault(kind, {})[path] = pyc
    # Every Python reads the second version of the format.
    return {f"{kind}.marshal": File(marshal.dumps(pycs, 2)) for kind, pycs in found.items()}


def _is_due(key: Hashable) -> bool:
    with _lock:
        if key in _compiled:
            return False
        _uses[key] = uses = _uses.get(key, 0) + 1
    return uses % USES == 0
