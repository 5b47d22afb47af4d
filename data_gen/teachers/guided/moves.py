"""The guided teacher's searches, views and edits."""

import random
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from fixloop.agent.policy import Action
from fixloop.agent.tools.create_file import CREATE_FILE
from fixloop.agent.tools.edit_file_replace import EDIT_FILE_REPLACE
from fixloop.agent.tools.find_files import FIND_FILES, find_files
from fixloop.agent.tools.run_tests import RUN_TESTS
from fixloop.agent.tools.search_code import SEARCH_CODE
from fixloop.agent.tools.view_file import VIEW_FILE
from fixloop.config.generate import InjectedError
from fixloop.data_gen.teachers.edits import MARGIN, Difference, compiling, differences, replacement
from fixloop.data_gen.teachers.guided import explanations, leads, mistakes
from fixloop.data_gen.teachers.guided.causes import cause
from fixloop.data_gen.teachers.guided.definitions import definitions, searches
from fixloop.data_gen.teachers.guided.phrases import Phrases
from fixloop.data_gen.teachers.guided.route import Step, route
from fixloop.data_gen.teachers.guided.thoughts import join, reason, symptom
from fixloop.data_gen.teachers.guided.wrong_fixes import WrongFix
from fixloop.data_gen.teachers.notes import Notes
from fixloop.runtime.testrun import is_test_module
from fixloop.source.patch import changed_paths
from fixloop.source.tree import File, Tree

_PLAIN_SEARCH = 0.6
_DEFINITION = re.compile(r"\d+:\s*(?:async )?(?:def|class) (\w+)")
Hunk = tuple[str, Difference]


class CannotTeach(Exception):
    """The task has no grounded trajectory. The message is the rejection's reason."""


@dataclass(frozen=True)
class Moves:
    """Generators of the teacher's turns. The caller must update `notes` after each turn."""

    notes: Notes
    view_lines: int
    due: set[InjectedError]
    """The errors still to be injected."""
    chance: random.Random
    say: Phrases

    def hunks(self, wanted: Tree) -> list[Hunk]:
        """The edits that remain, the most suspect places first. No tool deletes a file."""
        notes, tree = self.notes, self.notes.tree

        def rank(hunk: Hunk) -> int:
            path, difference = hunk
            return leads.priority(notes, path, difference.targets(tree[path]))

        both = (path for path in changed_paths(tree, wanted) if path in tree and path in wanted)
        paths = (p for p in both if tree[p].data and tree[p].is_text and wanted[p].is_text)
        return sorted(((p, d) for p in paths for d in differences(tree[p], wanted[p])), key=rank)

    def new_files(self, wanted: Tree) -> list[str]:
        """The text files that are still to be created, or that are empty and to be filled."""
        tree = self.notes.tree
        paths = (path for path in changed_paths(tree, wanted) if path in wanted)
        return [p for p in paths if wanted[p].is_text and not (p in tree and tree[p].data)]

    def is_seen(self, hunk: Hunk) -> bool:
        path, difference = hunk
        return not self.notes.seen[path].isdisjoint(difference.targets(self.notes.tree[path]))

    def locate(self, wanted: Tree) -> Generator[Action, None, bool]:
        """Searches and views until a wrong place is in context, and returns whether one is.

        Without `run_code`, an edit cannot be tried, so it first looks for every such place.
        """
        hunks = self.hunks(wanted)
        for hunk in hunks:
            if self.notes.is_full and any(map(self.is_seen, hunks)):
                break
            for step in self._steps(hunk):
                yield from self._take(step, any(map(self.is_seen, hunks)))
                if self.notes.is_full and any(map(self.is_seen, hunks)):
                    break
        return any(map(self.is_seen, hunks))

    def is_named(self, wanted: Tree) -> bool:
        """Whether the context names a faulty definition, and no other has its name."""
        routes = (self._route(*hunk) or [] for hunk in self.hunks(wanted))
        sought = (steps[0].sought for steps in routes if len(steps) == 1)
        return any(found and len(definitions(self.notes.tree)[found.name]) == 1 for found in sought)

    def rewrite(self, wanted: Tree) -> Iterator[Action]:
        """Undoes the edits that did not help, adds new files, and fixes the places in context."""
        for path in dict.fromkeys(path for path, _ in self.hunks(wanted)):
            yield from self.undo(path, wanted[path])
        for path in self.new_files(wanted):
            thought = self.say("create", path=path, contents=explanations.contents(wanted[path]))
            yield CREATE_FILE.action(thought, file_path=path, content=wanted[path].text)
        while hunk := next(filter(self.is_seen, self.hunks(wanted)), None):
            path, found = hunk
            if self.notes.is_full:  # It refuses an edit after which the file would not compile.
                others = differences(self.notes.tree[path], wanted[path])
                found = compiling(self.notes.tree[path], others, others.index(found))
                yield from self._read_for(path, found)
            yield from self._change(path, found)

    def undo(self, path: str, wanted: File) -> Iterator[Action]:
        """Takes back each earlier edit that `wanted` does not have."""
        while found := self._undoing(path, wanted):
            yield from self._change(path, found, undoing=True)

    def misfix(self, path: str, wrong: File) -> Iterator[Action]:
        yield from self.undo(path, wrong)
        while others := differences(self.notes.tree[path], wrong):
            yield from self._change(path, others[0], mistake=True)

    def overreach(self, fixed: Tree, path: str, wrong: WrongFix) -> Iterator[Action]:
        """Makes the fix and a needless change, which may be to the same line."""
        buggy = self.notes.task.tree[path]
        is_apart = len(differences(buggy, wrong.file)) > 1
        yield from self.rewrite(fixed if is_apart else {**fixed, path: buggy})
        if wrong.line not in self.notes.seen[path]:
            yield _view(self.say("look_around"), path, max(wrong.line - 2, 1), wrong.line + 1, True)
        yield from self.misfix(path, wrong.file)

    def run_module_tests(self, path: str) -> Iterator[Action]:
        """Finds and runs the test file that is named after a module, if there is one."""
        pattern = f"*test*{PurePosixPath(path).stem.strip('_')}*.py"
        listed = find_files(self.notes.tree, pattern).splitlines()
        if test := min(filter(is_test_module, listed), key=len, default=None):
            yield FIND_FILES.action(self.say("find_tests"), pattern=pattern)
            yield RUN_TESTS.action(self.say(RUN_TESTS.name, path=test), tests=[test])

    def _injects(self, error: InjectedError) -> bool:
        is_due = error in self.due
        self.due.discard(error)
        return is_due

    def _route(self, path: str, difference: Difference) -> list[Step] | None:
        lines = difference.targets(self.notes.tree[path])
        return route(self.notes, path, lines, self.view_lines, self.say)

    def _steps(self, hunk: Hunk) -> Iterator[Step]:
        """The steps that bring the hunk into context. They may end short, if no lead goes there."""
        (path, difference), notes, most, say = hunk, self.notes, self.view_lines, self.say
        lines = difference.targets(notes.tree[path])
        if not self.is_seen(hunk):
            yield from leads.suspects(notes, path, lines, say)
        if self.is_seen(hunk):
            return
        step = leads.imports(notes, path, difference, most, say)
        if not step and (steps := self._route(path, difference)) is not None:
            yield from steps
        elif step := (
            step
            or leads.beside(notes, path, lines[0], most, say)
            or leads.mention(notes, path, lines[0], most, say)
        ):
            yield step

    def _take(self, step: Step, has_found: bool) -> Iterator[Action]:
        notes, say, thought = self.notes, self.say, step.thought
        last = notes.tool is VIEW_FILE and not step.reads_on and _DEFINITION.match(notes.reply)
        lead = "" if not last else say("not_all" if has_found else "nothing_here", name=last[1])
        if step.pattern or step.search:
            search = step.search and SEARCH_CODE.call(**step.search)
            yield Action(join(lead, thought), search or FIND_FILES.call(pattern=step.pattern))
            lead, thought = "", step.then
        elif (sought := step.sought) and sought.is_listed_in(notes.context):
            thought = say("listed", why=thought, name=sought.name, line=sought.first)
        elif sought:
            thought = say("search", why=thought)
            if self._injects("empty_search"):
                query = mistakes.empty_search(notes.tree, sought.name, self.chance)
                tried = f"Find `{sought.name}`." if say.terse else join(lead, thought)
                yield from [SEARCH_CODE.action(tried, mistake=True, query=query)] if query else []
            plain, *others = searches(notes.tree, notes.context, sought, notes.is_full)
            is_plain = not others or self.chance.random() < _PLAIN_SEARCH
            given = plain if is_plain else self.chance.choice(others)
            yield Action(join(lead, thought), SEARCH_CODE.call(**given))
            lead, thought = "", say("found", name=sought.name, line=sought.first, path=sought.path)
        yield _view(join(lead, thought), step.path, step.start, step.end)

    def _read_for(self, path: str, difference: Difference) -> Iterator[Action]:
        """Reads the class or module, so that the new code uses no name of theirs unseen."""
        taken = []
        while (
            step := leads.surroundings(self.notes, path, difference, self.view_lines, self.say)
        ) and step not in taken:
            taken.append(step)
            yield _view(step.thought, path, step.start, step.end)

    def _undoing(self, path: str, wanted: File) -> Difference | None:
        """The next hunk that only takes back an earlier edit."""
        current = self.notes.tree[path]
        mine = differences(current, self.notes.task.tree.get(path, current))
        return next((d for d in differences(current, wanted) if d in mine), None)

    def _change(
        self, path: str, difference: Difference, mistake: bool = False, undoing: bool = False
    ) -> Iterator[Action]:
        notes, file = self.notes, self.notes.tree[path]
        line = min(difference.start + 1, len(file.lines))
        for margin in (2, MARGIN):
            last = min(difference.end + margin, len(file.lines))
            for start in range(max(line - margin, 1), last + 1, self.view_lines):
                if not replacement(file, difference, notes.context):
                    yield _view(self.say("around"), path, start, last, mistake)
        if not (texts := replacement(file, difference, notes.context)):
            raise CannotTeach("no text in context matches the bug exactly once")
        old, new = texts
        if undoing:
            why = "My edit did not fix it." if notes.script_still_fails else ""
            yield _edit(join(why, self.say("undo")), path, old, new)
        else:
            seen, fault = self._symptom(), cause(file.text, file.text.replace(old, new, 1))
            near = file.lines[max(difference.start - MARGIN, 0) : difference.end + MARGIN]
            link = explanations.link(notes.failure, old, new, fault)
            meant = "" if self.say.terse else explanations.diagnosis(file, difference, fault, link)
            if not mistake and (yield from self._refused_edits(path, line, texts, seen, meant)):
                seen = ""
            why = meant or reason(old, new, fault, near)
            yield _edit(join(self.say("try_fix"), seen, why), path, old, new, mistake)
        if notes.tree[path] == file:
            raise CannotTeach("the edit was refused")

    def _symptom(self) -> str:
        """A reminder of the failure, for the thought of the first edit after it."""
        notes = self.notes
        if notes.unverified:
            return ""
        if self.say.terse:
            return symptom(notes.failure, notes.reproducer)
        is_said = notes.kind in ("reproduce", "verify")
        return "" if is_said else explanations.finding(notes.failure, notes.reproducer)

    def _refused_edits(
        self, path: str, line: int, texts: tuple[str, str], seen: str, meant: str
    ) -> Generator[Action, None, bool]:
        """Injects edits that the tool refuses, and returns whether there were any."""
        (old, new), notes = texts, self.notes
        file, turns = notes.tree[path], notes.turns

        def refused(old: str, new: str) -> Action:
            thought = join(self.say("try_fix"), seen, meant or reason(old, new))
            return _edit(thought, path, old, new, mistake=True)

        if self._injects("empty_edit"):
            yield refused(old, old)
        if self._injects("edit_twice") and (short := mistakes.ambiguous(file, old, new)):
            yield refused(*short)
        if self._injects("edit_nowhere"):
            yield refused(*mistakes.unmatched(file, line, old, new, self.chance))
            if f"\n{line}:" not in notes.reply:  # Under `full`, it shows the nearest match.
                end = line + max(old.count("\n"), 1)
                yield _view(self.say("read_again"), path, max(line - 1, 1), end)
        return notes.turns > turns


def _view(
    thought: str, path: str, start: int | None, end: int | None, mistake: bool = False
) -> Action:
    lines = {name: n for name, n in (("start_line", start), ("end_line", end)) if n}
    return Action(thought, VIEW_FILE.call(file_path=path, **lines), mistake)


def _edit(thought: str, path: str, old: str, new: str, mistake: bool = False) -> Action:
    return EDIT_FILE_REPLACE.action(
        thought, mistake=mistake, file_path=path, old_str=old, new_str=new
    )
