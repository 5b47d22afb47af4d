"""Classifies a commit as a bug fix, a new feature or a rename."""

import ast
import keyword
import re
from collections.abc import Iterator
from typing import Literal

from fixloop.source.patch import changed_paths
from fixloop.source.syntax import parse, words
from fixloop.source.tree import Tree
from fixloop.tasks.overlap import outer_functions

Kind = Literal["fix", "feature", "rename", "other change"]

_FIX = re.compile(r"(?i)\b(\w*fix\w*|bugs?|regression|crash\w*|revert\w*)\b")
# Without one of those words, these still describe a fixed behaviour.
_FIXED_BEHAVIOUR = re.compile(
    r"(?i)\b(broken|wrong\w*|(in)?correct\w*|errors?|exceptions?|fail\w*|(un)?handl\w+|avoid\w*"
    r"|prevent\w*|ensure\w*|preserv\w+|respect\w*|reject\w*|rais\w+|keep|ignor\w+|escap\w+"
    r"|proper\w*|don'?t|do not|no longer|should\w*)\b"
)
_ADDS = re.compile(r"(?i)\b(add(s|ed|ing)?|support\w*|implement\w*|introduc\w+|new|feat\w*)\b")
_NOT_BEHAVIOUR = re.compile(
    r"(?i)\b(deprecat\w+|refactor\w*|typos?|spelling|reword\w*|chores?|pre-commit|lint\w*|mypy)\b"
)
# "Fixes #12" may close a feature request as well as a bug report.
_CLOSING = re.compile(r"(?i)\b(fix(e[sd])?|close[sd]?|resolve[sd]?):? +(issue ?)?#?\d+")
_RENAMES = re.compile(r"(?i)\brenam|\w -> \w")
_TOKEN = re.compile(r"\w+|\S")


def kind_of(message: str, buggy: Tree, fixed: Tree, new_tests: str) -> Kind:
    """Classifies a commit by its code, then by its message. `new_tests` is the added test code."""
    paths = [path for path in changed_paths(buggy, fixed) if path.endswith(".py")]
    old, new = ({n for p in paths for n in _public_names(tree, p)} for tree in (buggy, fixed))
    tested = {*words(new_tests)}
    if _is_renaming(buggy, fixed, paths, tested):
        return "rename"
    addition: Kind = "rename" if old - new and _RENAMES.search(message) else "feature"
    # If a test needs a name that the commit introduces, a bug fix alone cannot pass it.
    last = {name.rpartition(".")[2] for name in old}
    if any((part := name.rpartition(".")[2]) in tested and part not in last for name in new - old):
        return addition
    if any(name.endswith("=") and _uses_keyword(name, old, new_tests) for name in new - old):
        return addition
    return _said(message)


def _said(message: str) -> Kind:
    subject, _, body = message.partition("\n")
    subject = _CLOSING.sub("", subject)
    if _NOT_BEHAVIOUR.search(subject):
        return "other change"
    if _FIX.search(subject):
        return "fix"
    if _ADDS.search(subject):
        return "feature"
    is_fix = _FIXED_BEHAVIOUR.search(subject) or _FIX.search(body) or _CLOSING.search(message)
    return "fix" if is_fix else "other change"


def _uses_keyword(name: str, old: set[str], new_tests: str) -> bool:
    function, _, parameter = name.removesuffix("=").rpartition(".")
    return function in old and bool(re.search(rf"\b{parameter}=(?!=)", new_tests))


def _public_names(tree: Tree, path: str) -> Iterator[str]:
    """Public classes, functions, constants and methods, and parameters as `function.name=`."""
    if path not in tree or not (module := parse(tree[path].data)):
        return
    for node in module.body:
        match node:
            case ast.ClassDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
                yield name
    for name, function in outer_functions(module):
        yield name
        given = function.args
        yield from (f"{name}.{argument.arg}=" for argument in [*given.args, *given.kwonlyargs])


def _is_renaming(buggy: Tree, fixed: Tree, paths: list[str], tested: set[str]) -> bool:
    """Whether the commit only renames identifiers to new ones, or only moves files."""
    if gone := [path for path in paths if path not in fixed]:
        return all(buggy[path] in [fixed.get(other) for other in paths] for path in gone)
    if any(path not in buggy for path in paths):
        return False
    old, new = ([t for p in paths for t in _TOKEN.findall(tree[p].text)] for tree in (buggy, fixed))
    if len(old) != len(new):
        return False
    swaps = {(before, after) for before, after in zip(old, new, strict=True) if before != after}
    left, known = set(new), set(old)
    return any(after in tested for _, after in swaps) and all(
        after.isidentifier() and not keyword.iskeyword(after)
        and after not in known and before not in left
        for before, after in swaps
    )  # fmt: skip
