"""Slices a test's block at each check, and adds the definitions that each slice needs."""

import ast
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import PurePosixPath

from fixloop.data_gen.reproducers.slicing.checks import is_check
from fixloop.data_gen.reproducers.slicing.inline import Block, blocks
from fixloop.data_gen.reproducers.slicing.names import binds, code, free, needed, needs, text_of
from fixloop.data_gen.reproducers.slicing.straighten import folded, unrolled
from fixloop.data_gen.reproducers.slicing.suite import Module, module_of, one_name_each
from fixloop.runtime.testrun import is_test_file
from fixloop.source.syntax import parse
from fixloop.source.tree import Tree

MAX_LENGTH = 2000
MAX_CHECKS = 40
_SUPPLIED = ("math", "pathlib", "re", "tempfile", "warnings")
"""Modules that the plain forms of checks and fixtures use."""


def slices(
    tree: Tree, test: str, parameters: Mapping[str, str | None], whole: bool = False
) -> list[str]:
    """Slices a test into scripts that need neither pytest nor any file of the suite.

    With `whole`, each keeps every step before its check, for state that no name reveals.
    """
    path, *scope = test.partition("[")[0].split("::")
    if path not in tree or not scope:
        return []
    try:
        module = module_of(tree, path)
        if (key := (*scope, *parameters.items(), whole)) not in module.slices:
            module.slices[key] = _slices(module, path, scope, parameters, whole)
        return [*module.slices[key]]
    except (SyntaxError, RecursionError):  # A check with no plain form, such as `assertIn(*pair)`.
        return []


def _slices(
    module: Module,
    path: str,
    scope: Sequence[str],
    parameters: Mapping[str, str | None],
    whole: bool,
) -> tuple[str, ...]:
    found = []
    for block in blocks(module, scope, parameters):
        steps = unrolled([part for s in block for part in one_name_each(s, path)], module)
        found += [_script(cut, module) for cut in _cuts(steps, whole)]
    return tuple(script for script in dict.fromkeys(found) if script)


def _cuts(steps: Block, whole: bool) -> Iterator[Block]:
    """Yields one slice for each check. A final call that only has to succeed counts as a check."""
    ends = [at for at, step in enumerate(steps) if is_check(step) or at == len(steps) - 1]
    checks = {*ends}
    effects = [_effects(step) for step in steps] if whole else []
    for end in [at for at in ends if not isinstance(steps[at], ast.FunctionDef)][:MAX_CHECKS]:
        if whole:
            before = [effect for some in effects[:end] for effect in some]
            used = set[str]().union(*map(needs, [*before, steps[end]]))
            before = [s for s in before if not _is_definition(s) or binds(s) & used]
        else:
            before = [s for at, s in enumerate(steps[:end]) if at not in checks or binds(s)]
            before = needed(before, needs(steps[end]))
        yield [*before, steps[end]]


def _is_definition(step: ast.stmt) -> bool:
    return isinstance(step, ast.FunctionDef | ast.Import | ast.ImportFrom)


def _effects(step: ast.stmt) -> Block:
    """Reduces an earlier assert to its side effects, so only a script's last line can fail."""
    if not isinstance(step, ast.Assert):
        return [step]
    test = step.test
    sides = [test.left, *test.comparators] if isinstance(test, ast.Compare) else [test]
    acts = ast.Call | ast.Subscript
    return [ast.Expr(side) for side in sides if any(isinstance(n, acts) for n in ast.walk(side))]


def _script(steps: Block, module: Module) -> str | None:
    wanted = free(steps)
    definitions = module.definitions(wanted)
    supplied = [name for name in _SUPPLIED if name in wanted and not module.lookup(name)]
    everything = [*(code(f"import {name}")[0] for name in supplied), *definitions, *steps]
    imports = [s for s in everything if isinstance(s, ast.Import | ast.ImportFrom)]
    *rest, last = [s for s in everything if s not in imports] or [ast.Pass()]
    if not imports or not all(map(_is_public, everything)):
        return None
    body = folded([*rest, _subject_first(last, [*imports, *rest])])
    text = text_of([*_merged(imports), *body])
    return text if len(text) <= MAX_LENGTH and parse(text) else None


def _subject_first(check: ast.stmt, before: Block) -> ast.stmt:
    """Moves the call to the left of a comparison, where a failure reports its value."""

    def weight(side: ast.expr) -> tuple[bool, bool, int]:
        steps = [*needed(before, needs(side)), side]
        outside = any(
            isinstance(step, ast.Import | ast.ImportFrom)
            and _imported(step)[0].partition(".")[0] not in sys.stdlib_module_names
            for step in steps
        )
        return outside, "expect" not in ast.unparse(side).lower(), bool(needs(side))

    match check:
        case ast.Assert(ast.Compare(left, [ast.Eq() | ast.Is() as relation], [right])):
            if weight(right) > weight(left):
                return ast.Assert(ast.Compare(right, [relation], [left]))
    return check


def _merged(imports: Sequence[ast.Import | ast.ImportFrom]) -> Iterator[ast.stmt]:
    unique = {ast.unparse(statement): statement for statement in imports}
    for module, group in groupby(unique.values(), lambda s: getattr(s, "module", None)):
        statements = list(group)
        names = [name for statement in statements for name in statement.names]
        if module and all(name.name != "*" for name in names):
            yield ast.ImportFrom(module, names, 0)
        else:
            yield from statements


def _imported(statement: ast.Import | ast.ImportFrom) -> list[str]:
    module = getattr(statement, "module", None)
    return [module] if module else [name.name for name in statement.names]


@lru_cache(maxsize=1024)
def _is_public(statement: ast.stmt) -> bool:
    for node in ast.walk(statement):
        if isinstance(node, ast.Import | ast.ImportFrom):
            paths = [PurePosixPath(*name.split(".")) for name in _imported(node)]
            if any("pytest" in path.parts or is_test_file(f"{path}.py") for path in paths):
                return False
        elif isinstance(node, ast.Name) and node.id == "__file__":
            return False
    return True
