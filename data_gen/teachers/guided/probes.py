"""Writes `run_code` scripts that print the values which reach a doubtful line."""

import ast
import re
from importlib.resources import files
from typing import NamedTuple

from fixloop.data_gen.case import Case
from fixloop.runtime.pytest_modules import is_pytest_module
from fixloop.source.syntax import Function, parse

_TEMPLATE = (files("fixloop.data_gen") / "templates" / "probe.py.txt").read_text().rstrip()
_NAMES, _PASSES, _LONGEST_VALUE = 3, 4, 60


class Probe(NamedTuple):
    code: str
    names: list[str]


def values_in(output: str) -> list[tuple[str, str, str]]:
    """The line number, name and value of each row that a probe printed."""
    return re.findall(r"(?m)^line (\d+): ([\w.]+) = (.*)$", output)


def probe(case: Case, path: str, line: int, script: str) -> Probe | None:
    """A probe of the line on the unedited tree, if a trial shows a few short values there."""
    module = parse(case.task.tree[path].data)
    around = [
        node
        for node in (ast.walk(module) if module else ())
        if isinstance(node, Function) and node.lineno < line <= (node.end_lineno or 0)
    ]
    if not around or is_pytest_module(script) or not (names := _read_on(around[-1], line)):
        return None

    def code(names: list[str]) -> str:
        return _TEMPLATE.format(function=around[-1].name, line=line, names=names, script=script)

    values = values_in(case.run(code(names), case.task.tree).output)
    unclear = {n for _, n, value in values if len(value) > _LONGEST_VALUE or {*"`<"} & {*value}}
    clear = [name for name in names if name not in unclear]
    is_short = values and len(values) % len(names) == 0 and len(values) <= _PASSES * len(names)
    return Probe(code(clear), clear) if clear and is_short else None


def _read_on(function: Function, line: int) -> list[str]:
    """The variables set earlier, and the attributes of `self`, that the line reads."""
    nodes = list(ast.walk(function))
    bound = {node.arg for node in nodes if isinstance(node, ast.arg) and node.lineno < line}
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    read = []
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store()) if node.lineno < line:
                bound.add(name)
            case ast.Name(name, ast.Load()) if node.lineno == line and name not in ("self", "cls"):
                read.append((node.col_offset, name))
            case ast.Attribute(ast.Name("self"), name, ast.Load()) if node.lineno == line:
                if node not in called and not name.startswith("__"):
                    read.append((node.col_offset, f"self.{name}"))
    known = (name for _, name in sorted(read) if name.partition(".")[0] in bound)
    return list(dict.fromkeys(known))[:_NAMES]
