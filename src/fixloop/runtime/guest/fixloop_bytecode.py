"""Compiles a project's files without running them, and serves the result to later jobs' imports.

Nothing is written to the workspace. Each entry is a hash-checked pyc, so an edited file is
compiled as usual.
"""

from __future__ import annotations

import marshal
import os
import sys
from collections.abc import Container
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER, cache_from_source, source_hash

_SUPPORT = os.path.dirname(__file__)


def _header(source: bytes) -> bytes:
    return MAGIC_NUMBER + b"\3\0\0\0" + bytes(source_hash(source))  # See PEP 552.


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _given(kind: str) -> dict[str, bytes]:
    path = f"{_SUPPORT}/{kind}.marshal"
    found = marshal.loads(_read(path)) if os.path.exists(path) and not sys.flags.optimize else {}
    return {os.path.abspath(name): pyc for name, pyc in found.items()}


def serve_modules(skipped: Container[str] = ()) -> None:
    """Gives Python's importer the bytecode that came with the job."""
    pycs = {cache_from_source(p): pyc for p, pyc in _given("plain").items() if p not in skipped}
    plain = SourceFileLoader.get_data
    if pycs:
        SourceFileLoader.get_data = lambda self, path: pycs.get(path) or plain(self, path)  # type: ignore[method-assign]


def serve_tests() -> None:
    """Gives pytest's importer the test modules that came with their assertions rewritten."""
    import _imp

    from _pytest.assertion import rewrite

    pycs, plain = _given("rewritten"), rewrite._read_pyc

    def read_pyc(source: os.PathLike[str], *more: object) -> object:
        pyc = pycs.get(str(source))
        if not pyc or pyc[:16] != _header(_read(str(source))):
            return plain(source, *more)  # type: ignore[arg-type]
        code = marshal.loads(pyc[16:])
        _imp._fix_co_filename(code, str(source))  # type: ignore[attr-defined]
        return code

    if pycs:
        rewrite._read_pyc = read_pyc  # type: ignore[assignment]


def _compiled(path: str, kind: str) -> bytes:
    import ast

    source = _read(path)
    module = ast.parse(source, path)
    if kind == "rewritten":
        from _pytest.assertion.rewrite import rewrite_asserts

        rewrite_asserts(module, source, path)
    return _header(source) + marshal.dumps(compile(module, path, "exec", dont_inherit=True))


def main() -> None:
    import json
    import warnings

    warnings.simplefilter("error")  # A file's warnings may fail a test, so each job must see them.
    with open(int(os.environ["FIXLOOP_CHANNEL"]), "w") as channel:
        for path, kind in json.loads(_read(f"{_SUPPORT}/request.json")):
            try:
                print(_compiled(path, kind).hex(), file=channel)
            except Exception:
                print(file=channel)


if __name__ == "__main__":
    main()
