import json
import os
import shutil
import subprocess
import sys
from collections import namedtuple

import peft
import psutil
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from fixloop.errors import BadInput, MachineFault
from fixloop.models.chat import Chat, Style
from fixloop.models.convert import gguf, merge, rounding
from fixloop.models.local import loading
from fixloop.train.export import ExportSettings, export
from fixloop.train.export.ollama import modelfile
from fixloop.train.export.precision import MOST_ROUNDING, safe_dtype
from support.models import FAMILIES, conversation, family_tokenizer, tuned_family

pytestmark = pytest.mark.model


@pytest.fixture
def tuned(tmp_path_factory, tmp_path):
    """A copy of a base and of its adapter, which a test may damage."""
    made = tuned_family("qwen2_5", tmp_path_factory.getbasetemp())
    return [shutil.copytree(folder, tmp_path / folder.name) for folder in made]


def logits(model, family):
    [tokens] = Chat(family_tokenizer(family)).sequences(conversation()[:3])
    with torch.no_grad():
        return model(torch.tensor([tokens.ids])).logits[0, tokens.turns[0].start - 1 :].float()


def load(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_export_computes_what_the_adapter_does_on_its_nf4_base(
    family, tmp_path_factory, tmp_path, monkeypatch
):
    base, adapter = tuned_family(family, tmp_path_factory.getbasetemp())
    for module in (loading, rounding):
        monkeypatch.setattr(module, "device_and_dtype", lambda: (torch.device("cpu"), torch.float))
    export(adapter, tmp_path, ExportSettings())
    trained = peft.PeftModel.from_pretrained(loading.load_base(base), adapter)
    merged = logits(load(tmp_path), family)
    torch.testing.assert_close(merged, logits(trained, family), atol=0.01, rtol=0)
    assert (merged - logits(load(base), family)).abs().max() > 1
    ends = json.loads((tmp_path / "generation_config.json").read_text())["eos_token_id"]
    assert Chat(loading.load_tokenizer(tmp_path)).stop_tokens <= set(ends)
    assert Style.load(tmp_path) == Style.load(adapter)


def test_merging_into_the_original_weights_equals_pefts_merge(tuned, tmp_path):
    base, adapter = tuned
    export(adapter, tmp_path / "out", ExportSettings(base="original"))
    expected = peft.PeftModel.from_pretrained(load(base), adapter).merge_and_unload()
    torch.testing.assert_close(load(tmp_path / "out").state_dict(), expected.state_dict())


def test_a_narrower_type_is_recorded_with_the_rounding_that_it_costs(tuned, tmp_path):
    wide, half, narrow = (
        export(tuned[1], tmp_path / dtype, ExportSettings(dtype=dtype)).rounding
        for dtype in ("float32", "float16", "bfloat16")
    )
    assert wide == 0 and narrow / half == pytest.approx(8, rel=0.1)
    assert transformers.AutoConfig.from_pretrained(tmp_path / "float16").dtype == torch.float16


@pytest.mark.parametrize(("scale", "dtype"), [(1, torch.bfloat16), (1e-4, torch.float32)])
def test_the_default_type_is_widened_if_rounding_would_swallow_the_adapter(
    tuned, tmp_path, scale, dtype
):
    base, adapter = tuned
    weights = load_file(base / "model.safetensors")
    save_file({key: w.bfloat16() for key, w in weights.items()}, base / "model.safetensors")
    lora = json.loads((adapter / "adapter_config.json").read_text())
    lora["lora_alpha"] *= scale
    (out := tmp_path / "out").mkdir()
    chosen = safe_dtype(base, adapter, lora, out, "original")
    assert merge.merge(base, adapter, lora, out, "original", chosen)[1] < MOST_ROUNDING
    assert {w.dtype for w in load_file(next(out.glob("*.safetensors"))).values()} == {dtype}
    assert safe_dtype(base, adapter, lora, out, "original") == chosen


def test_an_interrupted_export_resumes_to_the_same_files(tuned, tmp_path, monkeypatch):
    monkeypatch.setattr(merge, "SHARD_BYTES", 200_000)
    settings, written = ExportSettings(dtype="bfloat16"), []
    unbroken = export(tuned[1], tmp_path / "unbroken", settings)

    def fail_once(tensors, path, notes):
        save_file(tensors, path, notes)
        written.append(path.name)
        if len(written) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(merge, "save_file", fail_once)
    with pytest.raises(KeyboardInterrupt):
        export(tuned[1], tmp_path / "broken", settings)
    assert export(tuned[1], tmp_path / "broken", settings) == unbroken
    assert written[1] == written[2] != written[0]
    weights = [load(tmp_path / name).state_dict() for name in ("broken", "unbroken")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_a_base_that_has_changed_is_refused(tuned, tmp_path):
    base, adapter = tuned
    (base / "chat_template.jinja").write_text("{{ messages }}")
    with pytest.raises(BadInput, match="was not trained on"):
        export(adapter, tmp_path / "out", ExportSettings(), model=str(base))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda key, value: (key.replace("layers.1", "layers.9"), value), "14 of the adapter's"),
        (lambda key, value: (key, value * torch.nan), "not finite"),
    ],
)
def test_no_part_of_an_adapter_is_lost_silently(tuned, tmp_path, change, message):
    file = tuned[1] / "adapter_model.safetensors"
    save_file(dict(change(*item) for item in load_file(file).items()), file)
    with pytest.raises(BadInput, match=message):
        export(tuned[1], tmp_path / "out", ExportSettings())


def test_a_disk_that_is_too_small_is_found_before_anything_is_written(tuned, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    with pytest.raises(MachineFault, match="Free some"):
        export(tuned[1], tmp_path / "out", ExportSettings())
    assert not list((tmp_path / "out").glob("*.safetensors"))


def test_an_export_is_not_rounded_back_to_4_bits(tuned, tmp_path):
    export(tuned[1], tmp_path / "out", ExportSettings())
    with pytest.raises(BadInput, match="would round the adapter away"):
        loading.load_base(tmp_path / "out")


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("raise SystemExit('Model X is not supported')", "failed: Model X is not supported"),
        ("import sys; open(sys.argv[-1], 'w').write('GGUF')", "did not keep the model's chat"),
    ],
)
def test_a_conversion_that_goes_wrong_leaves_no_gguf(tuned, tmp_path, script, message):
    (tmp_path / "convert_hf_to_gguf.py").write_text(script)
    with pytest.raises(MachineFault, match=message):
        export(tuned[1], tmp_path / "out", ExportSettings(gguf="f16"), llama_cpp=tmp_path)
    assert not list((tmp_path / "out").rglob("*.gguf"))


@pytest.mark.parametrize(
    ("family", "calls", "expected"),
    [
        ("smollm2", "text", 'TEMPLATE """<|im_start|>system\n{{ .System }}<|im_end|>\n'),
        ("gemma4", "text", "{{ .Content }}<turn|>\n<|turn>user\n"),
        ("gemma4", "native", "RENDERER gemma4\nPARSER gemma4\n"),
        ("qwen3_coder", "native", "RENDERER qwen3-coder\n"),
        ("qwen2_5", "native", '{{ range .ToolCalls }}<tool_call>\n{"name": "{{ .Function.Name }}"'),
        ("qwen3", "native", "<think>\n{{ .Thinking }}\n</think>"),
        ("llama3_1", "native", '"tool" }}{{ json .Content }}<|eot_id|>'),
    ],
)
def test_ollama_is_given_the_models_own_turn_markers(family, calls, expected):
    tokenizer = family_tokenizer(family)
    chat = Chat(tokenizer, calls=calls)
    text = modelfile("model.gguf", chat, "" if family == "smollm2" else tokenizer.bos_token)
    assert expected in text and "@" not in text and "<|begin_of_text|>" not in text
    assert f'PARAMETER stop "{chat.decode([chat.end_of_turn])}"' in text


def test_the_lora_converter_sees_granites_layers_by_their_published_names(tmp_path):
    config = {"model_type": "granitemoehybrid", "layer_types": ["attention"]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    script = "import shutil, sys; shutil.copy(sys.argv[3] + '/config.json', sys.argv[-1])"
    (tmp_path / "convert_lora_to_gguf.py").write_text(script)
    gguf.convert_adapter(tmp_path / "convert_hf_to_gguf.py", tmp_path, tmp_path, tmp_path / "seen")
    assert json.loads((tmp_path / "seen").read_text()) == {"layer_types": ["attention"]}


def test_the_converter_ends_when_fixloop_is_killed(tmp_path):
    converter = f"echo $$ > {tmp_path}/pid; exec sleep 60"
    script = f"from fixloop.models.convert.gguf import _run; _run('x', ['sh', '-c', {converter!r}])"
    os.mkfifo(tmp_path / "pid")
    with subprocess.Popen([sys.executable, "-c", script]) as exporting:
        started = psutil.Process(int((tmp_path / "pid").read_text()))
        exporting.kill()
    started.wait(20)
    assert not started.is_running()
