"""Tells whether a test or a script reaches a function only through other, public code."""

import ast
from collections.abc import Sequence
from functools import lru_cache

from fixloop.runtime.testrun import function_of
from fixloop.source.syntax import parse, parse_anew
from fixloop.source.tree import Tree
from fixloop.tasks.difficulty import names_function
from fixloop.tasks.overlap import outer_functions


def is_indirect(tree: Tree, test: str, functions: Sequence[str]) -> bool:
    """Whether a test's own code names none of `functions`."""
    path, _, scope = function_of(test).partition("::")
    code = _tests(tree[path].data).get(scope.replace("::", "."), "") if path in tree else ""
    return not names_function(code, functions)


def uses_private_names(script: str) -> bool:
    """Whether a script imports a private module or name, or reads a private attribute."""
    module = parse(script)
    for node in ast.walk(module) if module else ():
        match node:
            case ast.Attribute(ast.Name("self"), _):
                pass
            case ast.Attribute(_, name) | ast.alias(name) | ast.ImportFrom(str(name)):
                if any(part[:1] == "_" and part[-2:] != "__" for part in name.split(".")):
                    return True
    return False


@lru_cache(maxsize=1024)
def _tests(source: bytes) -> dict[str, str]:
    module = parse_anew(source)
    return {name: ast.unparse(test) for name, test in outer_functions(module)} if module else {}
