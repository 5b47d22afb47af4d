import ast
import json
from pathlib import Path
from typing import get_args

import pytest

from fixloop.agent.few_shot import few_shot_example
from fixloop.agent.protocols import protocol_of
from fixloop.agent.tools.toolsets import TOOLS, offered
from fixloop.config.episode import EpisodeSettings, ProtocolName, Toolset
from fixloop.config.generate import INJECTED_ERRORS
from fixloop.source.parsing import parse_python
from fixloop.storage.store import digest

ROOT = Path(__file__).parents[2]
PROTOCOLS = {
    (tools, name): protocol_of(EpisodeSettings(protocol=name, tools=tools))
    for tools in get_args(Toolset)
    for name in get_args(ProtocolName)
}


@pytest.mark.parametrize(
    ("name", "prompt", "schemas", "example"),
    [
        ("tfd", "fa70857e20f77fa7", "4d684294e47490ec", "bf11bbc830a12f20"),
        ("react", "4a111aba9b7784d9", "4d684294e47490ec", "bf11bbc830a12f20"),
        ("bash", "2914667d3a261f97", "17656dc19e25eff5", "9f9d272a655b27dd"),
    ],
)
def test_a_protocol_keeps_the_digests_that_stored_runs_have(name, prompt, schemas, example):
    settings = EpisodeSettings(protocol=name, tools="compact")
    protocol, shown = protocol_of(settings), few_shot_example(settings)
    assert digest(protocol.system_prompt()) == prompt
    assert digest(json.dumps([tool.schema for tool in protocol.tools])) == schemas
    assert digest(*(message.model_dump_json() for message in shown)) == example


def test_each_protocols_prompt_gives_back_its_schemas_and_its_tools_are_known():
    for protocol in PROTOCOLS.values():
        prose, schemas = offered(protocol.system_prompt())
        assert schemas == [tool.schema for tool in protocol.tools] and prose.endswith(".")
    assert {tool.name for protocol in PROTOCOLS.values() for tool in protocol.tools} == {*TOOLS}


def test_each_edit_tool_can_be_applied_to_a_tree():
    assert all(bool(tool.apply) == (tool.kind == "edit") for tool in TOOLS.values())


def test_only_its_own_file_spells_a_tool_name():
    names = TOOLS.keys() - {
        *get_args(ProtocolName),
        *INJECTED_ERRORS,
    }  # Those are recipe words too.
    spelt = {
        (node.value, path.stem)
        for folder in ("src/fixloop/agent", "src/fixloop/audit", "data_gen", "eval")
        for path in (ROOT / folder).rglob("*.py")
        for node in ast.walk(parse_python(path.read_bytes()))
        if isinstance(node, ast.Constant) and node.value in names
    }
    assert spelt == {(name, name) for name in names}


def test_only_bash_lacks_a_reproduce_tool():
    """Reports go by that name, since they must start without importing the tools."""
    assert {name for (_, name), p in PROTOCOLS.items() if not p.offers("reproduce")} == {"bash"}
