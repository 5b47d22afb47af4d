"""Removes solution leakage from a commit message: keeps the symptom, and drops the fix."""

import keyword
import re
from difflib import SequenceMatcher

from fixloop.source.patch import changed_paths
from fixloop.source.syntax import words
from fixloop.source.tree import Tree
from fixloop.tasks.overlap import changed_functions

SENTENCES = 3

# An issue's number would send an agent with a browser to the fix.
_REFERENCE = re.compile(
    r"(?i)\(?(\b(fix(e[sd])?|close[sd]?|resolve[sd]?|see|refs?|issue)[:_ ]*)*"
    r"(#\d+|\bgh-\d+|(?<=issue)\d+|(?<=issue[ _])\d+|https?://\S+|\b[0-9a-f]{7,40}\b)\)?[:;,]?"
)
_FIX_OF = re.compile(
    r"(?i)^\W*(?:\w+(?:\([^)]*\))?: +)??(?:bug ?)?fix(?:e[sd]|ing)? +(?:for +)?(.+)"
)
_HOW = re.compile(r"(?i)(,| --?)? \b(by|via|using|through|so that|with an?|as well)\b.*|[.;:] .*")
# "Fix chunked to round up"
_PURPOSE = re.compile(r"(?i)\bto\b")
# These openers refer to the previous sentence, which gave the cause and was dropped.
_CONNECTIVE = re.compile(r"^(As a (result|consequence)|Therefore|Thus|Hence|However),? ")
_SYMPTOM = re.compile(
    r"(?i)\b(fail(s|ed|ing)|raised|raises|crash\w*|wrong\w*|incorrect\w*|silently|hangs?|returned"
    r"|produced|was|were|did not|didn't)\b"
)
_REMEDY = re.compile(
    r"(?i)\b(now|instead|because|since|so|fix\w*|use[sd]?|using|add\w*|chang\w+|replac\w+|remov\w+"
    r"|mov\w+|check\w*|switch\w*|updat\w+|guard\w*|makes?|lets?|only|tests?|we|commit|patch|regex\w*"
    r"|rather|to be|should\w*|must|needs?|needed|ought|supposed|meant|correct(ly)?|proper(ly)?)\b"
)
_CAUSE = re.compile(
    r"(?i)\b(swap\w*|revers\w+|invert\w*|flip\w*|transpos\w+|backwards?|negat(ed|ion)|mixed.up"
    r"|off.by.\w+|typos?|missp\w+|miss(ing|ed)|forg[eo]t\w*|omit\w*|lack\w*|stray|unneeded"
    r"|redundant|due to|caus\w+|compar\w+|condition\w*|operat(or|and)s?|order of|sign|bounds?"
    r"|(wrong|incorrect|bad) (\w+ )?(arg\w*|param\w*|variable|name|attribute|key|index|default)s?"
    r"|(arg\w*|param\w*) order|inclusive|exclusive|(less|greater) than|plus|minus)\b"
)
# A hyphen or a slash between two words is prose.
_OPERATOR = re.compile(r"[<>=+*%&|^~\[\]{}]|(?<![a-zA-Z])[-/]|[-/](?![a-zA-Z])|\w\((?!\))")


def symptoms(message: str, buggy: Tree, fixed: Tree) -> str:
    """Extracts a title and a few sentences on the symptom, if any. Doubtful ones are dropped."""
    subject, _, body = _REFERENCE.sub("", message).strip().partition("\n")
    leaking = _leaking_words(buggy, fixed)
    changed = _changed_names(buggy, fixed)

    def leaks(text: str) -> bool:
        is_named = leaking & {*words(text)} or changed & {*words(text.lower())}
        return bool(is_named) or any(sign.search(text) for sign in (_REMEDY, _CAUSE, _OPERATOR))

    parts = []
    if found := _FIX_OF.match(subject):
        topic = _HOW.sub("", found[1]).strip(" .()")
        if len(topic.split()) > 1 and not _PURPOSE.search(topic) and not leaks(topic):
            parts.append(f"Bug: {topic}")
    prose = [
        p for p in re.split(r"\n\s*\n", body) if not re.search(r"(?m)^(\s{2,}|\S+: |[`*-])", p)
    ]
    sentences = re.split(r"(?<=[.!?]) (?=[A-Z`])", " ".join(" ".join(prose).split()))
    kept = [
        _CONNECTIVE.sub("", sentence)
        for sentence in sentences
        if _SYMPTOM.search(sentence) and not leaks(sentence)
    ]
    return "\n\n".join(filter(None, [*parts, " ".join(kept[:SENTENCES])]))


def _leaking_words(buggy: Tree, fixed: Tree) -> set[str]:
    """Names that would leak the fix: those it adds to a file, and private ones."""
    leaking = set()
    for path in changed_paths(buggy, fixed):
        old, new = (_code_words(tree[path].text if path in tree else "") for tree in (buggy, fixed))
        leaking |= (new - old) | {word for word in new if re.fullmatch(r"_[^_]\w*", word)}
    return leaking


def _changed_names(buggy: Tree, fixed: Tree) -> set[str]:
    """The lower-cased names on the lines that the fix changes, except the functions' own names."""
    names: set[str] = set()
    for path in changed_paths(buggy, fixed):
        old, new = (_code(t[path].text if path in t else "").splitlines() for t in (buggy, fixed))
        for change, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
            if change != "equal":
                names.update(words(" ".join(old[start:end] + new[first:last]).lower()))
    own = " ".join(function.partition("::")[2] for function in changed_functions(buggy, fixed))
    return names - {*words(own.lower()), *keyword.kwlist}


def _code_words(source: str) -> set[str]:
    return {*words(_code(source))}


def _code(source: str) -> str:
    return re.sub(r'(?s)""".*?"""|#[^\n]*', "", source)
