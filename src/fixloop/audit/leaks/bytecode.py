"""Detects a .pyc file that was compiled from the fixed source or from a hidden test."""

import marshal
import warnings
from collections.abc import Collection
from importlib.util import MAGIC_NUMBER

from fixloop.audit.leaks.unmarshal import Code, read_code
from fixloop.storage.memo import remembered

_LEVELS = (0, 1, 2)


def holds_fix(pyc: bytes, old: bytes, new: bytes) -> bool:
    after = _compiled(new, _LEVELS)
    names = {code.name for code in after}
    if not _mostly(names, pyc):
        return False
    found = read_code(pyc)
    # One short function can be in any module by chance.
    if not _mostly(names, {code.name for code in found}):
        return False
    before = _compiled(old, _LEVELS)
    fixed = after - before
    if pyc.startswith(MAGIC_NUMBER):
        return not fixed.isdisjoint(found)
    # Another version's instructions cannot be compared. Its names, constants and header can.
    if len(old) != len(new) == int.from_bytes(pyc[12:16], "little"):
        return True
    outlines = {*map(_outline, fixed)} - {*map(_outline, before)}
    return not outlines.isdisjoint(map(_outline, found))


def holds_test(pyc: bytes, visible: bytes, hidden: bytes, tests: Collection[bytes]) -> bool:
    """Whether a .pyc file contains one of the hidden `tests`.

    pytest rewrites assertions, which adds names and constants to a test and removes none.
    """
    if not any(name in pyc for name in tests):
        return False
    known, found = _compiled(visible, _LEVELS), read_code(pyc)
    return any(
        _covers(test, found) and not _covers(test, known)
        for test in _compiled(hidden, (0,))
        if test.name in tests
    )


def _covers(test: Code, others: Collection[Code]) -> bool:
    return any(code.name == test.name and _atoms(test) <= _atoms(code) for code in others)


def _mostly(names: set[bytes], within: bytes | set[bytes]) -> bool:
    named = [name for name in names if not name.startswith(b"<")]
    return 2 * sum(name in within for name in named) > len(named) or not named


def _outline(code: Code) -> tuple[bytes, frozenset[object]]:
    return code.name, _atoms(code)


def _atoms(code: Code) -> frozenset[object]:
    atoms: set[object] = set()
    pending = [*code.names, *code.constants]
    seen: set[int] = set()
    for value in pending:
        if not isinstance(value, tuple | frozenset):
            atoms.add(value)
        elif id(value) not in seen:
            seen.add(id(value))
            pending += value
    return frozenset(atoms - {None, Code})


@remembered
def _compiled(source: bytes, levels: tuple[int, ...]) -> frozenset[Code]:
    """The code objects of `source` at each level of `python -O`. Nothing is run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            modules = [compile(source, "", "exec", dont_inherit=True, optimize=n) for n in levels]
    except (SyntaxError, ValueError, RecursionError):
        return frozenset()
    header = MAGIC_NUMBER.ljust(16, b"\0")
    return frozenset(code for each in modules for code in read_code(header + marshal.dumps(each)))
