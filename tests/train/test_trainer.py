import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing

import bitsandbytes
import pytest
import torch
import transformers
import trl
from safetensors.torch import load_file

from fixloop import api
from fixloop.agent.policy import ContextFull, Unreadable
from fixloop.agent.trajectory import Demonstration
from fixloop.config import EvalSettings, TrainSettings
from fixloop.config.eval import ModelChoice
from fixloop.errors import BadInput, MachineFault
from fixloop.models.chat import Chat
from fixloop.models.factory import identify
from fixloop.models.local import loading
from fixloop.models.local.adapters import adapted
from fixloop.models.local.model import LocalModel
from fixloop.models.local.precision import default_precision
from fixloop.storage.store import open_input, open_output
from fixloop.train.checkpoints import kept
from fixloop.train.curves import read_curves
from fixloop.train.data.preparing import prepare
from fixloop.train.export import ExportSettings, export
from fixloop.train.kernels.parity import Step, plain_step, take_gradient, wake
from fixloop.train.kernels.passes import Passes
from fixloop.train.planning import devices, shapes
from fixloop.train.planning.architecture import add_adapters
from fixloop.train.planning.memory import Memory
from fixloop.train.qlora import train
from fixloop.train.trainer import Trainer
from support.models import (
    conversation,
    family_model,
    family_tokenizer,
    save_family,
    save_quantised,
    tune,
)

pytestmark = pytest.mark.model

ROWS = [
    Demonstration(
        task_id=task,
        project="P",
        bug_class="c",
        messages=conversation("word " * size)[:end],
        functions=("m.py::f",),
    )
    for task, size, end in [("a", 1, 10), ("a", 40, 4), ("b", 9, 10), ("c", 20, 10)]
]
LONG_RUN = {"max_steps": 12, "accumulate": 2, "learning_rate": 1e-2, "held_out": 0.34}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_family("smollm2", tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    with open_output(tmp_path_factory.mktemp("data"), "trajectories", {"episode": {}}) as output:
        for row in ROWS:
            output.append("train.jsonl", row)
        output.finish({})
    return output.path


@pytest.fixture(scope="module")
def unbroken(data, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    return train(data, str(model), folder, TrainSettings(**LONG_RUN)), folder


def use_dtype(monkeypatch, dtype):
    for module in (loading, devices):
        monkeypatch.setattr(module, "device_and_dtype", lambda: (torch.device("cpu"), dtype))


def build(model, family, scratch, **settings):
    settings, tokenizer = TrainSettings(dropout=0, **settings), family_tokenizer(family)
    base, device = loading.load_base(model), devices.detect()
    schedule, _ = prepare(ROWS, Chat(tokenizer), settings, shapes.context(base.config))
    memory = Memory(shapes.measure(base.config, settings, device.dtype), device)
    return Trainer(base, tokenizer, schedule, settings, memory, scratch)


def command(data, model, folder, **settings):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
    return ["-m", "fixloop", "train", data, "--model", model, "-o", folder, "--json", *flags]


def weights(folder):
    return load_file(folder / "adapter_model.safetensors")


def interfere(monkeypatch, action):
    """Calls `action(number of the call, layers to checkpoint)` after each run of passes."""
    run, calls = Passes.run, []

    def wrapped(passes, trees, losses, weight, checkpointed):
        run(passes, trees, losses, weight, checkpointed)
        calls.append(checkpointed)
        action(len(calls), checkpointed)

    monkeypatch.setattr(Passes, "run", wrapped)
    return calls


def test_only_float32_adapters_on_the_language_models_projections_learn(tmp_path):
    tuned = build(save_family("gemma4", tmp_path), "gemma4", tmp_path / "out").model
    learning = {name: p.dtype for name, p in tuned.named_parameters() if p.requires_grad}
    assert {name.split(".")[-4] for name in learning} == {
        f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")
    }
    assert all("language_model" in name for name in learning)
    assert set(learning.values()) == {torch.float32}
    quantised = [m for m in tuned.modules() if isinstance(m, bitsandbytes.nn.Linear4bit)]
    states = [module.weight.quant_state for module in quantised]
    assert {(state.quant_type, state.nested) for state in states} == {("nf4", True)}


@pytest.mark.parametrize("family", ["smollm2", "gemma4"])
def test_a_step_weighs_tokens_as_one_padded_batch_does(family, tmp_path, monkeypatch):
    use_dtype(monkeypatch, torch.float32)
    model = save_family(family, tmp_path, initializer_range=0.05)
    trainer = build(model, family, tmp_path / "out", max_steps=1)
    trainer.args.max_grad_norm, step = 0, trainer.schedule.steps[0]
    plain = wake(add_adapters(loading.load_base(model), TrainSettings(dropout=0))).train()
    wake(trainer.model)
    batch = trl.trainer.sft_trainer.DataCollatorForLanguageModeling(pad_token_id=0)(
        [{"input_ids": example.ids, "labels": example.labels} for example in step]
    )
    (loss := plain(**batch).loss).backward()
    expected, seen, rows = Step(loss.item(), take_gradient(plain)), [], []
    trainer.create_optimizer()
    trainer.optimizer.register_step_pre_hook(lambda *_: seen.append(take_gradient(trainer.model)))
    head = trainer.model.get_output_embeddings()
    head.register_forward_hook(lambda _, __, logits: rows.append(len(logits)))
    ours = Step(trainer.train().training_loss, *seen)
    assert max(ours.distance(expected) + plain_step(plain, step).distance(expected)) < 1e-4
    assert sum(rows) == sum(example.loss_tokens for example in step)


def test_nothing_is_cut_and_nothing_is_sent(model, tmp_path, monkeypatch):
    monkeypatch.delenv("CI", raising=False)  # There TRL keeps quiet anyway.
    monkeypatch.setattr(trl.trainer.base_trainer, "send_telemetry", pytest.fail)
    monkeypatch.setattr(socket.socket, "connect", pytest.fail)
    read = []

    class Watched(Passes):  # Only the trainer's: the parity check makes a pass too.
        def run(self, trees, *rest):
            read.extend(trees)
            return super().run(trees, *rest)

    monkeypatch.setattr("fixloop.train.trainer.Passes", Watched)
    tune(model, conversation("word " * 1100), tmp_path, steps=1)
    result = json.loads((tmp_path / "adapter/fixloop.json").read_text())["result"]
    assert [tree.size + 1 for tree in read] == [result["tokens"]] and result["tokens"] > 1100


@pytest.mark.filterwarnings("ignore:You passed `quantization_config`")
def test_the_card_names_a_checkpoints_own_quantisation(data, tmp_path):
    base = save_quantised(family_model("smollm2"), tmp_path / "base", torch.float16, ["up_proj"])
    family_tokenizer("smollm2").save_pretrained(base)
    train(data, str(base), tmp_path / "out", TrainSettings(max_steps=1))
    card = (tmp_path / "out/README.md").read_text()
    assert "was FP4, without double quantisation, except for `lm_head`, `up_proj`." in card


def test_data_with_no_trajectory_that_fits_is_refused(data, model, tmp_path):
    with pytest.raises(BadInput, match="4 of 4 trajectories are longer than 5 tokens"):
        train(data, str(model), tmp_path, TrainSettings(max_tokens=5))


def test_a_run_reports_held_out_loss_by_task(unbroken):
    trained, folder = unbroken
    assert list(trained.held_out_by_task.values()) == [pytest.approx(trained.held_out_loss)]
    assert trained.held_out_loss < trained.first_loss and trained.tokens_per_second > 0
    assert (trained.trajectories + trained.held_out, trained.steps) == (4, 12)
    assert trained.functions == ("p:m.py::f",)
    assert "The base was NF4, with double quantisation." in (folder / "README.md").read_text()


def test_a_run_keeps_its_curves_and_a_few_whole_adapters(model, unbroken):
    trained, folder = unbroken
    curves = read_curves(folder)
    assert [point.step for point in curves] == [*range(1, 13)]
    assert (curves[0].loss, curves[-1].held_out_loss) == (trained.first_loss, trained.held_out_loss)
    assert (*kept(folder),) == trained.checkpoints == (3, 6, 9)
    assert {*(folder / "checkpoints").iterdir()} == {*kept(folder).values()}
    choices = [ModelChoice(model=str(model), adapter=str(f)) for f in kept(folder).values()]
    assert len({identify(choice)["adapter"] for choice in choices}) == 3
    assert open_input(kept(folder)[6], "adapter").result["functions"] == ["p:m.py::f"]
    with closing(LocalModel(model, kept(folder)[6], EvalSettings())) as local:
        assert local.precision.startswith("nf4")


def test_training_goes_on_from_an_adapter(data, model, unbroken, tmp_path):
    before, parent = unbroken
    row = ROWS[0].model_copy(update={"functions": ("m.py::g",)})
    (tmp_path / "rows.jsonl").write_text(row.model_dump_json())
    output = tmp_path / "out"
    after = api.train(tmp_path / "rows.jsonl", output=output, from_adapter=parent, max_steps=1)
    assert after["first_loss"] < before.first_loss / 2
    assert after["functions"] == ["p:m.py::f", "p:m.py::g"]
    with pytest.raises(BadInput, match=r"has rank 16.*Leave out rank 8"):
        api.train(data, output=tmp_path / "other", from_adapter=parent, rank=8)
    other = save_family("smollm2", tmp_path / "base", initializer_range=0.1)
    with pytest.raises(BadInput, match="trained on other weights"):
        api.train(data, model=other, output=tmp_path / "other", from_adapter=parent)


def test_lora_on_chosen_modules_of_unquantised_weights(data, model, tmp_path):
    adapter, controls = tmp_path / "adapter", {"schedule": "constant", "warmup": 0.5}
    settings = TrainSettings(max_steps=4, precision="full", target_modules=("up_proj",), **controls)
    train(data, str(model), adapter, settings)
    assert [point.learning_rate for point in read_curves(adapter)] == [0, 1e-4, 2e-4, 2e-4]
    assert {key.split(".")[-3] for key in weights(adapter)} == {"up_proj"}
    assert [*kept(adapter)] == [2, 3]  # After step 1 it was still the base.
    assert "The base was unquantised." in (adapter / "README.md").read_text()
    assert default_precision(model, adapter) == "full"
    export(adapter, tmp_path / "merged", ExportSettings())
    assert open_input(tmp_path / "merged", "export").settings["base"] == "original"
    with pytest.raises(BadInput, match="no upproj to adapt, only down_proj, gate_proj"):
        train(data, str(model), tmp_path / "typo", TrainSettings(target_modules=("upproj",)))


def test_a_cpu_with_bfloat16_trains_published_weights_in_it_and_decodes_in_float32(
    model, monkeypatch
):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    base = loading.load_base(model, quantized=False, trains=True)
    decoded = adapted(base, None), loading.load_base(model, quantized=False)
    assert [each.dtype for each in (base, *decoded)] == [torch.bfloat16, *[torch.float32] * 2]


def test_after_kill_9_it_resumes_to_the_same_weights(data, model, unbroken, tmp_path, monkeypatch):
    words = command(data, model, tmp_path, **LONG_RUN, checkpoint_seconds=0)
    with subprocess.Popen([sys.executable, *words], stderr=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "checkpoints/checkpoint-4").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
        said = process.stderr.read()
    assert all(line.startswith("train: ") for line in said.splitlines()), said
    (torn := tmp_path / "checkpoints/checkpoint-99").mkdir()
    (torn / "trainer_state.json").write_text('{"global_step": 99')
    calls = interfere(monkeypatch, lambda *_: None)
    resumed = train(data, str(model), tmp_path, TrainSettings(**LONG_RUN))
    assert 1 < len(calls) <= 10
    assert (resumed.loss, resumed.first_loss) == (unbroken[0].loss, unbroken[0].first_loss)
    torch.testing.assert_close(weights(tmp_path), weights(unbroken[1]), rtol=0, atol=0)


def test_two_processes_go_on_as_one_would(data, model, tmp_path, monkeypatch):
    # Three trajectories a step: the last step of an epoch leaves a process with nothing to do.
    fields = {"max_steps": 5, "accumulate": 3, "dropout": 0, "checkpoint_seconds": 0}
    one = train(data, str(model), tmp_path / "one", TrainSettings(**fields))

    def stop(call, _):
        if call == 2:
            raise KeyboardInterrupt

    interfere(monkeypatch, stop)
    with pytest.raises(KeyboardInterrupt):
        train(data, str(model), tmp_path / "two", TrainSettings(**fields))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["timeout", "240", sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    launch += ["--num_processes=2", f"--main_process_port={port}"]
    done = subprocess.run(
        [*launch, *command(data, model, tmp_path / "two", **fields)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        stdout=subprocess.PIPE,
        check=True,
    )
    two = json.loads(done.stdout)
    assert (two["processes"], two["loss"]) == (2, pytest.approx(one.loss, rel=2e-3))
    learnt = [
        torch.cat([w.flatten() for key, w in weights(tmp_path / name).items() if "lora_B" in key])
        for name in ("one", "two")
    ]
    assert (learnt[1] - learnt[0]).norm() < 0.05 * learnt[0].norm()


def test_a_loss_that_is_not_finite_stops_the_run_with_its_cause(data, model, tmp_path):
    settings = TrainSettings(max_steps=9, learning_rate=1e30, checkpoint_seconds=0)
    with pytest.raises(BadInput, match=r"loss of a, b, c is not finite at step 2.*learning-rate"):
        train(data, str(model), tmp_path, settings)
    assert all(w.isfinite().all() for w in weights(tmp_path / "checkpoints/checkpoint-1").values())
    assert not (tmp_path / "adapter_model.safetensors").exists()


def test_out_of_memory_goes_on_with_checkpointing(data, model, unbroken, tmp_path, monkeypatch):
    def short(call, checkpointed):
        if call == 3:
            raise torch.OutOfMemoryError

    calls = interfere(monkeypatch, short)
    train(data, str(model), tmp_path, TrainSettings(**LONG_RUN))
    assert calls[:4] == [0, 0, 0, 1] and len(calls) == 12 + 2


def test_out_of_memory_gives_a_remedy_and_keeps_the_checkpoint(
    data, model, unbroken, tmp_path, monkeypatch
):
    settings = TrainSettings(**LONG_RUN, checkpoint_seconds=0)
    with monkeypatch.context() as patch:
        interfere(patch, lambda call, _: call > 10 and torch.empty(2**60, dtype=torch.uint8))
        with pytest.raises(MachineFault, match=r"Out of memory at step 11.*--max-tokens \d+"):
            train(data, str(model), tmp_path, settings)
    calls = interfere(monkeypatch, lambda *_: None)
    train(data, str(model), tmp_path, settings)
    assert len(calls) == 3
    torch.testing.assert_close(weights(tmp_path), weights(unbroken[1]), rtol=0, atol=0)


def test_a_tracker_gets_the_losses(data, model, tmp_path, monkeypatch):
    logged = []

    class Tracker(transformers.TrainerCallback):
        def on_log(self, args, state, control, logs, **unused):
            logged.extend((state.global_step, key) for key in logs if key in ("loss", "eval_loss"))

    trackers = transformers.integrations.integration_utils
    monkeypatch.setitem(trackers.INTEGRATION_TO_CALLBACK, "mine", Tracker)
    for name, error in [("mine", MachineFault), ("tensorbored", BadInput)]:
        with pytest.raises(error, match=f"tracker {name}"):
            train(data, str(model), tmp_path / name, TrainSettings(report_to=(name,)))
    monkeypatch.setattr(trackers, "get_available_reporting_integrations", lambda: ["mine"])
    settings = TrainSettings(max_steps=3, held_out=0.34, held_out_every=2, report_to=("mine",))
    train(data, str(model), tmp_path / "out", settings)
    assert logged == [(1, "loss"), (2, "loss"), (2, "eval_loss"), (3, "loss"), (3, "eval_loss")]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_evaluation_uses_what_the_adapter_learned(model, tmp_path, monkeypatch, dtype):
    use_dtype(monkeypatch, dtype)
    adapter = tune(model, conversation()[:3], tmp_path)
    config = json.loads((adapter / "adapter_config.json").read_text())
    assert config["base_model_name_or_path"] == str(model)
    actions, settings = [], EvalSettings(turn_tokens=80, context_tokens=200)
    for choice in (None, adapter):
        with closing(LocalModel(model, choice, settings)) as local:
            actions.append(local.policy().act(conversation()[:2]))
            with pytest.raises(ContextFull):
                local.policy().act(conversation())
            with pytest.raises(BadInput, match="Raise --context-tokens"):
                local.check(conversation())
    assert isinstance(actions[0].call, Unreadable)
    assert actions[1].call == conversation()[2].tool_calls[0]
