"""The tools that each toolset offers, and every tool by its name.

A toolset's tools, their order and their descriptions are part of the system prompt. That is in each
run's identity, and tells which schemas stored data needs. So a change makes a new toolset.
"""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from fixloop.agent.tools.bash import BASH
from fixloop.agent.tools.create_file import CREATE_FILE
from fixloop.agent.tools.create_reproducer import CREATE_REPRODUCER
from fixloop.agent.tools.edit_file_replace import EDIT_FILE_REPLACE
from fixloop.agent.tools.find_files import FIND_FILES
from fixloop.agent.tools.give_up import GIVE_UP
from fixloop.agent.tools.report_defect import REPORT_DEFECT
from fixloop.agent.tools.run_code import RUN_CODE
from fixloop.agent.tools.run_tests import RUN_TESTS
from fixloop.agent.tools.search_code import PAGED_SEARCH, SEARCH_CODE
from fixloop.agent.tools.submit import SUBMIT
from fixloop.agent.tools.tool import Tool
from fixloop.agent.tools.verify_fix import VERIFY_FIX
from fixloop.agent.tools.view_file import VIEW_FILE

PROMPTS = Path(__file__).parents[2] / "prompts"
_DESCRIPTIONS = tomllib.loads((PROMPTS / "full" / "tools.toml").read_text())


def _explained(*tools: Tool) -> tuple[Tool, ...]:
    return tuple(replace(t, description=_DESCRIPTIONS[t.name], is_explained=True) for t in tools)


STRUCTURED = (
    SEARCH_CODE,
    VIEW_FILE,
    FIND_FILES,
    CREATE_REPRODUCER,
    EDIT_FILE_REPLACE,
    VERIFY_FIX,
    SUBMIT,
    GIVE_UP,
    REPORT_DEFECT,
)
SHELL = (BASH, SUBMIT)
FULL_STRUCTURED = _explained(
    PAGED_SEARCH,
    VIEW_FILE,
    FIND_FILES,
    RUN_CODE,
    RUN_TESTS,
    CREATE_REPRODUCER,
    EDIT_FILE_REPLACE,
    CREATE_FILE,
    VERIFY_FIX,
    SUBMIT,
    GIVE_UP,
    REPORT_DEFECT,
)
FULL_SHELL = _explained(*SHELL)

TOOLS: dict[str, Tool] = {
    tool.name: tool for tool in (*STRUCTURED, *SHELL, RUN_CODE, RUN_TESTS, CREATE_FILE)
}
"""Each tool's own record, for its kind and identity. A protocol has the schema that it offers."""
_LISTED = {tool.listing: tool for tool in (*STRUCTURED, *SHELL, *FULL_STRUCTURED, *FULL_SHELL)}


def listed_in(system_prompt: str) -> list[Tool]:
    return [_LISTED[line] for line in system_prompt.split("\n") if line in _LISTED]


def offered(system_prompt: str) -> tuple[str, list[dict[str, Any]]]:
    """Splits a system prompt into its prose, and the schemas of the tools that it lists."""
    prose = "\n".join(line for line in system_prompt.split("\n") if line not in _LISTED)
    return prose.removesuffix(" Tools:"), [tool.schema for tool in listed_in(system_prompt)]
