"""Types and queries for Python syntax trees."""

import ast

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef


def statements(function: Function) -> list[ast.stmt]:
    """The body without its docstring."""
    return function.body[ast.get_docstring(function, clean=False) is not None :]


def names_in(*nodes: ast.AST) -> set[str]:
    return {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}
