"""Runs a reproducer as Python would, but with a short traceback that shows a failed comparison."""

from __future__ import annotations

import ast
import contextlib
import io
import json
import linecache
import os
import sys
import traceback
import types
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fixloop.runtime.guest.fixloop_bytecode import serve_modules
else:
    from fixloop_bytecode import serve_modules

NAME = "reproducer.py"
EXAMPLE = "<example>"
FRAMES = 4


class _ShowLeftSide(ast.NodeTransformer):
    """Turns `assert a == b` into `assert __keep__(a) == b, __kept__()`."""

    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        if node.msg is None and isinstance(node.test, ast.Compare):
            compared = node.test.ops[0]
            if not isinstance(compared, (ast.In, ast.NotIn)):
                node.test.left = ast.Call(ast.Name("__keep__", ast.Load()), [node.test.left], [])
                node.msg = ast.Call(ast.Name("__kept__", ast.Load()), [], [])
        return node


def enter_workspace() -> None:
    os.environ["PYTHONPATH"] = os.environ.pop("FIXLOOP_PATH")
    sys.path[:0] = os.environ["PYTHONPATH"].split(":")
    serve_modules()


def compile_checks(source: str | bytes, path: str) -> types.CodeType:
    tree = ast.fix_missing_locations(_ShowLeftSide().visit(ast.parse(source, path)))
    return compile(tree, path, "exec", dont_inherit=True)


def execute(source: str, path: str) -> None:
    _run(compile_checks(source, path), path)


def check_helpers() -> dict[str, object]:
    """The names that the code from `compile_checks` needs."""
    kept: list[object] = [None]

    def keep(value: object) -> object:
        kept[0] = value
        return value

    return {"__keep__": keep, "__kept__": lambda: f"got {kept[0]!r}"}


def _run(code: types.CodeType, path: str) -> None:
    module = types.ModuleType("__main__")
    vars(module).update(check_helpers(), __file__=path)
    # Kept alive: this program's globals would otherwise go with the module that they belong to.
    sys.modules["fixloop_main"], sys.modules["__main__"] = sys.modules["__main__"], module
    exec(code, vars(module))


def describe(error: BaseException, script: str, workspace: str) -> dict[str, object]:
    """An error's name, message and frames. The script's own frames have the path `<example>`."""
    frames = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        path = EXAMPLE if frame.f_code.co_filename == script else frame.f_code.co_filename
        if path.startswith((workspace, EXAMPLE)):
            frames.append([path.replace(workspace, "", 1), line, frame.f_code.co_name])
    message = str(error)
    # A check of an exception's text fails while that exception is being handled.
    if isinstance(error, AssertionError) and not message and error.__context__:
        message = f"raised {type(error.__context__).__name__}: {error.__context__}"
    frames = frames[:1] + frames[1:][-8:]
    return {"error": type(error).__name__, "message": message[:1000], "frames": frames}


def report(error: BaseException, script: str, workspace: str) -> str:
    frames = []
    entry = error.__traceback__
    while entry:
        path, line = entry.tb_frame.f_code.co_filename, entry.tb_lineno
        if path == script:
            frames.append(f"{NAME}:{line}")
        elif path.startswith(workspace):
            source = linecache.getline(path, line).strip()
            frames.append(f"{path[len(workspace) :]}:{line}: {source}")
        entry = entry.tb_next
    message = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    # Python's own report may end in a hint, such as "Did you mean: 'total'?".
    with contextlib.redirect_stderr(io.StringIO()) as native:
        sys.__excepthook__(type(error), error, error.__traceback__)
    last = native.getvalue().rstrip().rpartition("\n")[2]
    return "\n".join([*frames[-FRAMES:], last if last.startswith(message) else message])


def main() -> int:
    script, workspace = os.path.join(os.path.dirname(__file__), NAME), os.getcwd() + "/"
    with open(script, encoding="utf-8-sig") as file:
        source = file.read()
    with open(os.path.join(os.path.dirname(__file__), "request.json")) as file:
        observer: Any = json.load(file)["observer"]
    # Closed before the script runs: its number differs from run to run.
    with os.fdopen(int(os.environ.pop("FIXLOOP_CHANNEL")), "w") as channel:
        try:
            code = compile_checks(source, script)
        except Exception as error:
            channel.write(json.dumps({"event": "uncompiled"}))
            print(report(error, script, workspace), file=sys.stderr)
            return 1
        if observer:
            observer, kept_open = import_module(observer), os.dup(channel.fileno())
    enter_workspace()
    sys.argv = [script]
    if observer:
        observer.start(script)
    try:
        _run(code, script)
    except SystemExit:
        raise
    except BaseException as error:  # A failed `pytest.raises` is no Exception.
        print(report(error, script, workspace), file=sys.stderr)
        return 1
    finally:
        if observer:
            observed = observer.stop()
            with open(kept_open, "w", closefd=False) as channel:
                channel.write(json.dumps({"event": "observed", "observed": observed}) + "\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
