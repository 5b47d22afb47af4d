"""An adapter keeps the revision of its base when the model changes on the Hub."""

import json
import shutil

import pytest

from fixloop.config.eval import Decoding, ModelChoice, PolicyConfig
from fixloop.eval.matrix import _choice
from fixloop.models.factory import identify, open_model
from fixloop.train.export.exporting import ExportSettings, export
from support.models import conversation, save_family, tune

pytestmark = pytest.mark.model

OLD, NEW = "a" * 40, "b" * 40


def test_the_revision_is_stored_and_loaded(tmp_path, monkeypatch):
    def download(name, revision, **files):
        assert name == "org/model"
        return tmp_path / (revision or main)

    shutil.copytree(save_family("smollm2", tmp_path / OLD), tmp_path / NEW)
    (tmp_path / NEW / "model.safetensors").write_text("other weights")
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    main = OLD
    adapter = tune("org/model", conversation()[:3], tmp_path, steps=1)
    stored = json.loads((adapter / "adapter_config.json").read_text())
    assert (stored["base_model_name_or_path"], stored["revision"]) == ("org/model", OLD)
    tuned, base = ModelChoice(model="org/model", adapter=str(adapter)), PolicyConfig(name="base")
    before = identify(tuned)
    assert _choice(base, "org/model", adapter).model == "org/model"

    main = NEW
    assert identify(tuned) == before != identify(ModelChoice(model="org/model"))
    assert identify(_choice(base, "org/model", adapter))["model"] == before["model"]
    with open_model(tuned, Decoding(turn_tokens=1)) as model:
        assert model.policy().act(conversation()[:2]).tokens == 1
    assert export(adapter, tmp_path / "merged", ExportSettings()).merged_modules
