"""Checks that the hidden tests would catch a patch that special-cases the issue's example."""

import ast
from collections.abc import Iterator, Sequence
from copy import deepcopy

from fixloop.data_gen.project.baseline import Baseline
from fixloop.data_gen.reproducers.examples import Failure, errors
from fixloop.data_gen.reproducers.slicing import inputs_of
from fixloop.source.parsing import parse_python
from fixloop.source.patch import changed_paths
from fixloop.source.syntax import Function, parse
from fixloop.source.tree import Tree
from fixloop.tasks.overlap import outer_functions

_MOST_FAILURES = 2


def with_new_inputs(told: Sequence[Failure], found: Sequence[Failure]) -> list[Failure]:
    """The failing checks that use a literal which the issue does not.

    That literal may never reach the bug. A pytest module's inputs may come from its fixtures,
    so any other module counts.
    """
    found = [failure for failure in found if failure.example.is_module == told[0].example.is_module]
    if told[0].example.is_module:
        shown = {failure.example.script for failure in told}
        return [failure for failure in found if failure.example.script not in shown]
    known = frozenset[str]().union(*(inputs_of(failure.example.script) for failure in told))
    return [failure for failure in found if inputs_of(failure.example.script) - known]


def goes_beyond(
    baseline: Baseline, buggy: Tree, told: Sequence[Failure], found: Sequence[Failure]
) -> bool:
    """Whether a check still fails when the bug is fixed only for the calls that `told` make."""
    if not (others := with_new_inputs(told, found)):
        return False
    # Run the examples twice: arguments that vary, such as the time, would never match.
    own = [failure.example for failure in told] * 2
    examples = own + [failure.example for failure in others]
    tree = _special_cased(buggy, baseline.tree)
    raised = errors(baseline.environment, tree, examples, _MOST_FAILURES, len(told))
    return all(raised.get(place) == "" for place in range(len(own))) and any(
        _kind(raised.get(place, "")) == _kind(failure.error)
        for place, failure in enumerate(others, len(own))
    )


def _kind(error: str) -> str:
    """Normalises an error name.

    Merging in the fixed body makes a variable local again, even if the buggy body never sets it.
    """
    return "NameError" if error == "UnboundLocalError" else error


def _special_cased(buggy: Tree, fixed: Tree) -> Tree:
    """`fixed`, with each changed function running its buggy body for any unrecorded call."""
    tree = dict(fixed)
    for path in changed_paths(buggy, fixed):
        is_source = path.endswith(".py") and path in buggy and path in fixed
        if is_source and (faulty := parse(buggy[path].data)) and parse(fixed[path].data):
            module = parse_python(fixed[path].data)
            _merge(faulty, module, path)
            tree[path] = fixed[path]._replace(data=ast.unparse(module).encode())
    return tree


def _merge(faulty: ast.AST, repaired: ast.AST, place: str) -> None:
    """Merges the buggy function bodies into `repaired`, in place.

    Functions that share a name, as a property's do, are paired in order.
    """
    olds: dict[str, list[Function]] = {}
    for name, function in outer_functions(faulty):
        olds.setdefault(name, []).append(function)
    for name, new in [*outer_functions(repaired)]:
        if not olds.get(name) or ast.dump(old := olds[name].pop(0)) == ast.dump(new):
            continue
        label = f"{place}:{name}:{new.lineno}"
        if _outline(old) == _outline(new):
            _merge(old, new, label)
            continue
        (test,) = parse_python(f"__import__('fixloop_calls').is_known({label!r}, locals())").body
        assert isinstance(test, ast.Expr)
        docstring = new.body[:1] if ast.get_docstring(new) else []
        either = ast.If(test.value, new.body, deepcopy(old.body))
        # Python refuses a declaration that follows a use of its name.
        new.body = [*docstring, *_take_declarations(either), either]


def _outline(function: Function) -> str:
    """A dump of the function without the bodies of its inner functions."""
    function = deepcopy(function)
    for _, inner in outer_functions(function):
        inner.body = []
    return ast.dump(function)


def _take_declarations(node: ast.AST) -> Iterator[ast.stmt]:
    """Takes one scope's `global` and `nonlocal` statements out of it."""
    for _, block in ast.iter_fields(node):
        for place, child in enumerate(block if isinstance(block, list) else []):
            if isinstance(child, ast.Global | ast.Nonlocal):
                block[place] = ast.Pass()
                yield child
            elif isinstance(child, ast.AST) and not isinstance(child, Function | ast.ClassDef):
                yield from _take_declarations(child)
