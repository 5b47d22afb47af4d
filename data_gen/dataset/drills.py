"""Cuts drills from a trajectory: short episodes with loss on one turn, which shows one skill.

A drill keeps only the earlier turns that its last one needs. It is then run again, so that each of
its observations is real.
"""

import re
import tomllib
from collections.abc import Collection, Iterator, Sequence
from importlib.resources import files

from fixloop.agent.protocols import protocol_of
from fixloop.agent.stalls import result_of
from fixloop.agent.tools.create_reproducer import shows_failure
from fixloop.agent.tools.edit_file_replace import EDIT_FILE_REPLACE
from fixloop.agent.tools.view_file import VIEW_FILE
from fixloop.agent.trajectory import Demonstration, Message
from fixloop.config import EpisodeSettings
from fixloop.config.generate import Drill
from fixloop.data_gen.case import Case
from fixloop.data_gen.dataset.replay import divergence
from fixloop.data_gen.teachers.edits import differences
from fixloop.data_gen.teachers.grounding import ungrounded_turns
from fixloop.data_gen.teachers.guided.explanations import finding, observation
from fixloop.data_gen.teachers.guided.thoughts import reaction, symptom
from fixloop.data_gen.teachers.notes import Notes, exchanges, kind_of
from fixloop.data_gen.teachers.truthfulness import false_claims
from fixloop.source.patch import changed_paths
from fixloop.source.tree import Tree

_PROMPTS = tomllib.loads((files("fixloop.data_gen") / "templates" / "drills.toml").read_text())
_QUOTE = re.compile(r"`[^`\n]+`|\b\d+\b")


def drills(
    case: Case, row: Demonstration, kinds: Collection[Drill], settings: EpisodeSettings
) -> Iterator[Demonstration]:
    """The drills of those kinds that an accepted trajectory holds."""
    for kind, turn, needed in _chances(case, row.messages):
        if kind in kinds:
            whole = _without_aside(case, row.messages, kind, turn)
            messages = _shortest(case, whole, kind, turn, needed, settings)
            if messages and not divergence(case.task, messages, settings, kind):
                own = {"messages": messages, "drill": kind, "recovery": (), "preferences": ()}
                yield row.model_copy(update=own)


def _chances(case: Case, messages: Sequence[Message]) -> Iterator[tuple[Drill, int, set[int]]]:
    """Each turn that shows a skill, from zero, and the earlier turns that its drill must keep."""
    notes, tree, fixed = Notes(case.task), case.task.tree, case.fixed
    faults = {
        path: {
            n for found in differences(tree[path], fixed[path]) for n in found.targets(tree[path])
        }
        for path in changed_paths(tree, fixed)
        if path in tree and path in fixed and tree[path].is_text and fixed[path].is_text
    }
    evidence, edits, views = set[int](), set[int](), dict[str, int]()
    was_refused = is_located = False
    for at, (turn, reply) in enumerate(exchanges(messages)):
        before = dict(notes.tree)
        notes.add(turn, reply)
        is_refused = notes.reply.startswith("Error: ")
        is_good = turn.loss and not is_refused
        if is_good and was_refused:
            yield "recover", at, {at - 1, *edits}
        if is_good and notes.kind == "reproduce" and shows_failure(notes.reply):
            yield "reproduce", at, set()
        if notes.tool is VIEW_FILE and not is_refused:
            views[turn.tool_calls[0].arguments["file_path"]] = at
            if not is_located and any(lines & notes.seen[path] for path, lines in faults.items()):
                is_located = True
                if is_good and evidence and not edits:
                    yield "locate", at, {*evidence}
        if is_good and notes.tool is EDIT_FILE_REPLACE and not _undoes(tree, before, notes.tree):
            path = turn.tool_calls[0].arguments["file_path"]
            earlier = edits if before.get(path) != tree.get(path) else set()
            yield "repair", at, {*earlier, *([views[path]] if path in views else [])}
        if is_good and notes.kind in ("read", "reproduce"):
            evidence.add(at)
        if notes.kind == "edit" and not is_refused:
            edits.add(at)
        was_refused = is_refused


def _without_aside(
    case: Case, messages: Sequence[Message], kind: Drill, last: int
) -> list[Message]:
    """The messages to that turn's reply, less its opening remarks on turns that the drill can cut.

    Those are a refusal or an edit just before. A repair needs only the issue and the code, so it
    loses its remarks on any run.
    """
    *before, turn, reply = messages[: 4 + 2 * last]
    notes, thought = Notes(case.task), turn.content
    notes.follow(before)
    asides = [observation(notes), reaction(notes)]
    if kind == "repair":
        asides += [remind(notes.failure, notes.reproducer) for remind in (finding, symptom)]
    elif kind == "recover" or not (notes.kind == "edit" or notes.reply.startswith("Error: ")):
        asides = []
    for aside in asides:
        thought = thought.replace(f"{aside} ", "", 1) if aside else thought
    return [*before, turn.model_copy(update={"content": thought}), reply]


def _undoes(original: Tree, before: Tree, after: Tree) -> bool:
    return any(
        len(differences(after[p], original[p])) < len(differences(before[p], original[p]))
        for p in changed_paths(before, after)
        if p in original
    )


def _shortest(
    case: Case,
    messages: Sequence[Message],
    kind: Drill,
    last: int,
    needed: set[int],
    settings: EpisodeSettings,
) -> tuple[Message, ...] | None:
    """The drill that ends at `last`, less each earlier turn that its grounding can do without."""
    pairs = exchanges(messages)[: last + 1]
    kinds = [kind_of(*pair) for pair in pairs]
    shown = "\n".join(message.content for message in messages[1 : 2 + 2 * last : 2])
    quotes = (quote.strip("`") for quote in _QUOTE.findall(pairs[last][0].content))
    quoted = [text for text in quotes if text in shown]

    def cut(kept: Collection[int]) -> tuple[Message, ...]:
        # A check, and an edit in its proper order, need the reproducer.
        ordered = {"verify"} if kind == "repair" else {"verify", "edit"}
        if any(kinds[at] in ordered for at in (*kept, last)):
            failing = [at for at in range(last) if shows_failure(pairs[at][1].content)]
            kept = {*kept, *failing[-1:]}
        return _episode(kind, messages[1], [pairs[at] for at in (*sorted(kept), last)], settings)

    def is_sound(drill: Sequence[Message]) -> bool:
        context = "\n".join(message.content for message in drill[1:-2:2])
        has_quotes = all(text in context for text in quoted)
        return has_quotes and not (ungrounded_turns(case.task, drill) or false_claims(case, drill))

    kept = {at for at in range(last) if at in needed or kinds[at] != "edit"}
    if not is_sound(cut(kept)):
        return None
    for at in sorted(kept - needed, key=lambda at: (-len(pairs[at][1].content), at)):
        if is_sound(cut(kept - {at})):
            kept.remove(at)
    return cut(kept)


def _episode(
    kind: Drill, issue: Message, pairs: list[tuple[Message, Message]], settings: EpisodeSettings
) -> tuple[Message, ...]:
    """The turns as a drill. The earlier ones lose their thoughts, which may cite what was cut."""
    called = {call.tool for turn, _ in pairs for call in turn.tool_calls}
    tools = [tool.listing for tool in protocol_of(settings).tools if tool.name in called]
    messages = [Message(role="system", content="\n".join([_PROMPTS[kind], *tools])), issue]
    for number, (turn, reply) in enumerate(pairs, 1):
        if number < len(pairs) and turn.tool_calls:
            turn = turn.model_copy(update={"content": "", "loss": False})
        messages += [turn, reply.model_copy(update={"content": result_of(reply)})]
    return tuple(messages)
