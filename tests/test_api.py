import re
from pathlib import Path

import pytest

from fixloop import api
from support.models import save_family
from support.projects import MODEL

pytestmark = pytest.mark.usefixtures("shared_baselines")

PAGE = (Path(__file__).parent.parent / "docs/api.md").read_text()
EXAMPLES = re.findall(r"(?s)```python\n(.*?)```", PAGE)


@pytest.mark.parametrize(
    "code",
    [pytest.param(code, marks=[pytest.mark.model] * ("model=" in code)) for code in EXAMPLES],
    ids=range(len(EXAMPLES)),
)
def test_each_example_in_the_manual_runs(code, tmp_path, monkeypatch):
    assert "assert " in code
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MSWEA_GLOBAL_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("CI", "true")  # Otherwise TRL reports each trainer to Hugging Face.
    for name, family in {MODEL: "smollm2", "Qwen/Qwen3-0.6B": "qwen3"}.items():
        if name in code:
            save_family(family, tmp_path / name)  # A folder of its name stands in, for speed.
    exec(code, {})


def test_mutate_and_generate_mean_what_their_commands_do(tmp_path):
    made = api.mutate("sample:shop", output=tmp_path / "tasks", count=1)
    assert (len(made["tasks"]), made["set_aside"]) == (1, [])
    assert made["sandbox"] in ("bubblewrap", "landlock")
    # The trajectory has more tokens than this, and the teacher's own turns have fewer.
    with pytest.raises(api.FixloopError, match="longer than max_tokens"):
        api.generate(tmp_path / "tasks", output=tmp_path / "data", perfect=True, max_tokens=400)


def test_the_manual_names_all_that_is_public():
    assert [name for name in api.__all__ if f"`{name}" not in PAGE] == []
