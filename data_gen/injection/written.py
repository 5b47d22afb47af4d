"""Has a model write a bug into a function. Its code is only ever run in the sandbox."""

import ast
import io
import re
import textwrap
import tokenize
from dataclasses import replace

from fixloop.data_gen.injection.bodies import body_lines, indentation
from fixloop.data_gen.injection.candidates import Candidate, Unusable
from fixloop.data_gen.injection.mutation import Mutation
from fixloop.data_gen.templating import TEMPLATES
from fixloop.errors import Refused
from fixloop.models.factory import Model
from fixloop.source.syntax import Function, parse, parse_anew, statements
from fixloop.source.tree import Tree
from fixloop.storage.store import digest
from fixloop.tasks.overlap import outer_functions

_BLOCK = re.compile(r"(?ms)^(`{3,})[\w ]*\n(.*?)^\1")
_CONFESSION = re.compile(r"(?i)(?<![a-z])(bug(gy|s)?|wrong|broken|faulty|incorrect|fixme)(?![a-z])")


def write_bug(model: Model, draft: Candidate, tree: Tree, seed: int) -> Candidate:
    """Fills in a `model_written` draft, or raises `Unusable`. Only the body is the model's."""
    (slot,) = draft.mutations
    assert isinstance(slot, Mutation)
    file = tree[draft.path]
    module, lines = parse(file.data), file.utf8.splitlines(keepends=True)
    assert module
    function = next(
        node for _, node in outer_functions(module) if (node.end_lineno or 0) >= slot.statement
    )
    shown = b"".join(lines[function.lineno - 1 : function.end_lineno]).decode()
    shown = textwrap.dedent(shown.replace("\r\n", "\n"))
    question = f"`{slot.function}`, in {draft.path}:\n```python\n{shown.rstrip()}\n```"
    instructions = TEMPLATES.get_template("write_bug.txt").render()
    try:
        reply = model.answer(instructions, question, int(digest(str(seed), draft.id)[:7], 16))
    except Refused as refusal:
        raise Unusable("the model refused", str(refusal)) from refusal
    if reply is None:
        raise Unusable("the function does not fit the model's context", slot.function)
    old = file.utf8[slot.start : slot.end].decode()
    try:
        body = _body(reply, function, old)
    except (tokenize.TokenError, SyntaxError) as error:  # A newer Python's f-string may cause it.
        raise Unusable("the model's code cannot be read", f"{error}\n{reply[:500]}") from error
    if len(_CONFESSION.findall(body)) > len(_CONFESSION.findall(old)):
        raise Unusable("the model's code points out its bug", body)
    try:
        bug = replace(slot, text=body.replace("\n", "\r\n" if "\r\n" in old else "\n").encode())
        changed = parse_anew(bug.apply(file.data))
    except UnicodeError as error:
        raise Unusable("the model's code does not fit the file's encoding", str(error)) from error
    if changed and ast.dump(changed) == ast.dump(module):
        raise Unusable("the model changed nothing", slot.function)
    return replace(draft, mutations=(bug,))


def _body(reply: str, original: Function, old: str) -> str:
    """The body of the reply's last version of the function, indented as the `old` one is."""
    reply = reply.replace("\r\n", "\n")
    for code in reversed([block for _, block in _BLOCK.findall(reply)] or [reply]):
        code = textwrap.dedent(code).rstrip() + "\n"
        module, lines = parse_anew(code), code.encode(errors="replace").splitlines(keepends=True)
        for _, function in outer_functions(module) if module else ():
            if function.name == original.name and (span := body_lines(function, lines)):
                own = indentation(lines[statements(function)[0].lineno - 1]).decode()
                wanted = re.findall(r"(?m)^([ \t]*)[^\s#]", old)[0]
                text = _without_new_comments(code, span, old)
                return re.sub(rf"(?m)^{own}(?=.)", wanted, text)
    raise Unusable("the model's reply has no such function", reply[:500])


def _without_new_comments(code: str, span: tuple[int, int], old: str) -> str:
    """The lines in `span`, less the comments that `old` lacks: models like to explain a change."""
    lines = io.StringIO(code).readlines()
    for token in tokenize.generate_tokens(io.StringIO(code).readline):
        if token.type == tokenize.COMMENT and token.string not in old:
            row, column = token.start
            rest = lines[row - 1][:column].rstrip()
            lines[row - 1] = rest and f"{rest}\n"
    return "".join(lines[span[0] - 1 : span[1]])
