import json
import re
import tomllib
from dataclasses import replace

import pytest
import torch
from speed.architectures import gemma, llama
from speed.random_models import random_base
from typer.testing import CliRunner

from fixloop import pipeline
from fixloop.cli import app
from fixloop.config import TrainSettings, load_recipe
from fixloop.config.changes import with_keys
from fixloop.config.reading import PACKAGED
from fixloop.errors import BadInput, MachineFault
from fixloop.models import identity
from fixloop.storage.store import open_output
from fixloop.train.data.prefixes import grow
from fixloop.train.data.schedule import Schedule
from fixloop.train.data.tokens import Example
from fixloop.train.kernels.parity import our_step
from fixloop.train.kernels.passes import Passes
from fixloop.train.planning import devices, hours, shapes, stages
from fixloop.train.planning.architecture import add_adapters
from fixloop.train.planning.memory import Memory
from fixloop.train.planning.plan import memory_for, plan
from fixloop.train.qlora import train
from fixloop.train.rl import memory as rl_memory
from fixloop.train.rl.dpo import DpoTrainer
from support.models import VOCABULARY, family_tokenizer, save_family

pytestmark = pytest.mark.model

GEMMA = "google/gemma-4-31B-it"
SHAPE, MEASURED = {"method", "rank", "dropout", "precision", "target_modules"}, {}
CARD = re.compile(r"# It fits an? (\d+) GiB card")


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    def download(model, *ignored):
        raise MachineFault(f"Cannot download {model}.")

    monkeypatch.setattr(identity, "_download", download)


@pytest.fixture(autouse=True)
def measured_once(monkeypatch):
    def measure(config, settings, dtype):
        shape = settings.model_dump_json(include=SHAPE)
        if (key := (config.to_json_string(), shape, dtype)) not in MEASURED:
            MEASURED[key] = real(config, settings, dtype)
        return MEASURED[key]

    real = shapes.measure
    monkeypatch.setattr(shapes, "measure", measure)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_family("smollm2", tmp_path_factory.mktemp("model"))


@pytest.fixture
def data(tmp_path):
    def row(number):
        turns = {"user": "word " * 200 + str(number), "assistant": "Done."}
        return json.dumps({"messages": [{"role": r, "content": c} for r, c in turns.items()]})

    (tmp_path / "data.jsonl").write_text("\n".join(map(row, range(6))))
    return tmp_path / "data.jsonl"


def cli(*words):
    done = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    return done.exit_code, json.loads(done.stdout)


def step(length):
    rows = [[1] * (length // 4) + [last] * (length * 3 // 4) for last in (2, 3)]
    return [Example("a", at, ids, ids) for at, ids in enumerate(rows)]


def peak_of_tensors(work):
    with torch.profiler.profile(profile_memory=True) as profile:
        work()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    sizes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return int(torch.tensor(sizes).cumsum(0).max())


@pytest.mark.parametrize("config", [llama(4, 32), gemma(6, 16)], ids=["llama", "gemma4"])
def test_the_arithmetic_is_within_15_percent_of_the_tensors_that_a_step_holds(config):
    device, settings, examples = devices.detect(), TrainSettings(), step(256)
    base = random_base(config)
    sizes = shapes.measure(config, settings, device.dtype)
    states = [p.quant_state for p in base.parameters() if hasattr(p, "quant_state")]
    weights = sum(p.nbytes for p in base.parameters()) + sum(s.absmax.nbytes for s in states)
    assert sizes.weights == pytest.approx(weights, rel=0.01)
    tuned, memory = add_adapters(base, settings).train(), Memory(sizes, device)
    passes, trees = Passes(tuned), grow(examples, 1)
    for count in (0, memory.most_checkpointed):
        used = peak_of_tensors(lambda: our_step(tuned, passes, examples, trees, count))  # noqa: B023
        planned = max(memory.activations(path, count) for path in trees[0].paths())
        assert planned + 4 * sizes.adapter_parameters == pytest.approx(used, rel=0.15)


@pytest.mark.parametrize(("columns", "length"), [(32768, 64), (64, 384)], ids=["head", "layers"])
def test_dpo_is_within_20_percent_of_its_plan(columns, length, tmp_path, monkeypatch):
    monkeypatch.setattr("trl.trainer.utils._CHUNKED_LOGPROB_CHUNK_SIZE", columns)
    monkeypatch.setattr(rl_memory, "HEAD_TILE", (4096, columns))
    settings, config = TrainSettings(method="dpo", rank=2), llama(2, 32)
    config.vocab_size = VOCABULARY
    sides = [[1] * (length - 8) + [2] * turn for turn in (8, 4)]
    pair = [Example("a", 0, ids, [-100 if t == 1 else t for t in ids]) for ids in sides]
    memory = memory_for(config, settings, devices.detect())
    parts = family_tokenizer("smollm2"), Schedule(pair, [], [pair]), settings, memory, tmp_path
    trainer = DpoTrainer(random_base(config), *parts)
    planned = memory.activations([length], memory.most_checkpointed)
    assert planned == pytest.approx(peak_of_tensors(trainer.train), rel=0.2)


@pytest.mark.parametrize("path", sorted(PACKAGED.glob("*.toml")), ids=lambda path: path.stem)
def test_each_packaged_recipe_fits_the_card_that_it_names(path):
    recipe, named = load_recipe(path.stem), CARD.search(path.read_text())
    if not named:
        assert "CPU" in path.read_text() and "135M" in recipe.model
        return
    # A card has less than its name says: a "48 GB" L40S has under 45 GiB.
    sized = stages.plan_recipe(recipe, 0.92 * int(named[1]))
    local = [f"policy {policy.name}" for policy in recipe.policies if not policy.base_url]
    teacher = [] if recipe.teacher == "guided" else ["teacher"]
    assert [stage.name for stage in sized.stages] == [*teacher, "round 1, sft", *local]
    assert sized.fits, sized.describe()
    if path.stem == "qwen2.5-coder-7b":
        assert max(stage.cards[24].peak_gib for stage in sized.stages) < 0.8 * 24


def test_run_refuses_what_does_not_fit_and_each_remedy_is_enough(tmp_path, monkeypatch):
    def refusal(**keys):
        with pytest.raises(MachineFault) as raised:
            pipeline.run(with_keys(recipe, keys), tmp_path / "out")
        return str(raised.value)

    def remedies(stage):
        keys = re.findall(r"(\w+ = [\w\"]+)[^;]* in ", refusal().partition(stage)[2].split("\n")[0])
        return [*map(tomllib.loads, keys)]

    monkeypatch.setattr(devices, "detect", lambda *_: devices.card(18))
    plain = {"train_tasks": "a", "eval_tasks": "b", "eval": {"precision": "full"}}
    later = [{"method": "sft"}, {"method": "dpo"}]
    recipe = with_keys(load_recipe("qwen2.5-coder-7b"), plain | {"stages": later})
    assert "round 1" not in refusal() and not (tmp_path / "out").exists()
    [shorter], [smaller, narrower] = remedies("round 2, dpo"), remedies("policy tuned")
    later[1]["train"] = shorter
    for keys in (smaller, narrower):
        assert "Cannot download" in refusal(stages=later, eval=keys)
    # A limit on training is a stage's own, and is none on decoding.
    assert "policy" not in refusal(eval=smaller, train={"memory": 4})
    later[1]["train"] = {"memory": 80}
    assert "Cannot download" in refusal(stages=later, eval=smaller)
    with open_output(tmp_path / "out/round-2/adapter", "adapter", {"data": "short"}):
        pass  # Begun, and unfinished.
    assert "Cannot download" in refusal(eval=smaller)


def test_on_a_cpu_llama_cpp_needs_room_for_the_parity_check_of_an_adapter(monkeypatch):
    cpu = devices.Device("cpu", False, torch.float32, 24 * devices.GIB, 0)
    monkeypatch.setattr(devices, "detect", lambda *_: cpu)
    recipe = with_keys(load_recipe("qwen2.5-coder-7b"), {"eval": {"engine": "llama.cpp"}})
    *_, untuned, tuned = stages.plan_recipe(recipe).stages
    assert untuned.here.fits and not tuned.here.fits


def test_a_trial_times_the_model_and_hours_grow_with_the_work(model, tmp_path, monkeypatch):
    (recipe := tmp_path / "recipe.toml").write_text(
        f'model = "{model}"\neval_tasks = "bench50"\nepisode.tools = "compact"\n'
        "train.accumulate = 1\neval = { turn_tokens = 2, batch = 2 }"
    )
    code, found = cli("plan", "--recipe", recipe, "--trial", "--set", "validation_tasks=10")
    assert code == 0 and [*found["stages"][-1]["cards"]] == ["16", "24", "48", "80"]
    rate, spent = found["hours"]["written_tokens_per_second"], found["hours"]["stages"]
    assert spent["evaluation"] == pytest.approx(2 * 50 * 20 * 2 / rate / 3600)
    assert spent["validation"] == pytest.approx(spent["evaluation"] / 2)

    monkeypatch.setattr(hours, "_time_training", lambda *_: (1000, 3600))
    monkeypatch.setattr(hours, "_time_decoding", lambda *_: 40)
    steps = [{"method": "sft"}, {"method": "grpo", "train": {"max_steps": 9}}]
    longer = with_keys(load_recipe(str(recipe)), {"teacher": "guided", "stages": steps})
    spent = hours.estimate_hours(longer).stages
    assert spent["round 1, sft"] == pytest.approx(1.5)
    assert spent["round 2, grpo"] == pytest.approx(9 * 32 * (1 + 9640 * 1.5 / 1000) / 3600)
    mined = hours.estimate_hours(with_keys(longer, {"validation_tasks": "mined12"})).stages
    assert mined["validation"] == pytest.approx(spent["validation"] * 12 / 50)


def test_less_memory_means_more_checkpointing_and_at_last_no_sharing():
    sizes = shapes.measure(shapes.packaged_config(GEMMA), TrainSettings(), torch.bfloat16)
    assert (sizes.adapted_matrices, round(sizes.adapter_parameters, -5)) == (410, 122_400_000)
    examples = step(4096)
    tightest = Memory(sizes, devices.card(80)).leanest(examples).peak / devices.GIB + 0.01
    ways = {gib: Memory(sizes, devices.card(gib)).fastest(examples) for gib in (200, 48, tightest)}
    assert all(way.peak <= gib * devices.GIB for gib, way in ways.items())
    counts = [way.checkpointed for way in ways.values()]
    assert counts[0] == 0 < counts[1] < counts[2] == 59
    assert [len(way.trees) for way in ways.values()] == [1, 1, 2]
    memory = Memory(replace(sizes, obstacle="it is recurrent"), devices.card(200))
    assert len(memory.fastest(examples).trees) == 2


def test_each_remedy_makes_a_run_fit():
    asked = ["plan", "--recipe", "gemma-4-31b", "--gpu-memory", 24, "--max-tokens", 3072]
    code, found = cli(*asked)
    assert (code, found["fits"], found["estimate"]) == (1, False, True)
    shorter, lower, larger, _ = found["remedies"]
    for flags in (shorter.split(), lower.split(), ["--gpu-memory", larger.split()[-2]]):
        assert cli(*asked, *flags)[0] == 0
    assert cli(*asked, "--max-tokens", found["longest_that_fits"] + 1)[0] == 1


def test_plan_needs_no_weights_and_counts_what_train_will_do(data, model, tmp_path):
    settings = TrainSettings(accumulate=4, epochs=2)
    (bare := tmp_path / "bare").mkdir()
    for file in set(model.iterdir()) - set(model.glob("*.safetensors")):
        (bare / file.name).symlink_to(file)
    found = plan([data], str(bare), settings)
    trained = train(data, str(model), tmp_path / "out", settings)
    assert found.data.model_dump().items() <= trained.model_dump().items()
    assert (found.fits, found.steps, found.tokens) == (True, 4, 2 * trained.tokens)
    assert found.shared_prefix > 0.6 and "It fits." in found.describe()


def test_rows_beyond_the_models_context_are_dropped_or_split_and_counted(data, tmp_path):
    short = str(save_family("smollm2", tmp_path / "short", max_position_embeddings=128))
    with pytest.raises(BadInput, match=r"6 of 6 .* 128 tokens. That is the model's context"):
        plan([data], short, TrainSettings())
    turns = [("user", "Hi."), ("assistant", "Yes?"), ("user", "word " * 200), ("assistant", "No.")]
    with data.open("a") as file:
        file.write("\n" + json.dumps({"messages": [{"role": r, "content": c} for r, c in turns]}))
    settings = TrainSettings(too_long="split")
    planned = plan([data], short, settings).data
    for counts in (planned, train(data, short, tmp_path / "out", settings)):
        assert (counts.too_long, counts.split, counts.longest <= 128) == (6, 1, True)
        assert "the model's context is 128 tokens" in counts.describe_data()


def test_a_run_too_large_for_the_cpu_is_refused_with_a_remedy(data, model, tmp_path):
    with pytest.raises(MachineFault, match=r"does not fit.*a device with"):
        train(data, str(model), tmp_path / "out", TrainSettings(memory=0.01))
    assert train(data, str(model), tmp_path / "out", TrainSettings(max_steps=1)).steps == 1


def test_flags_override_a_recipe(data, model, tmp_path):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(f'model = "{model}"\n[train]\nrank = 4\nalpha = 4\nmax_steps = 9\n')
    out = tmp_path / "out"
    _, result = cli("train", data, "--recipe", recipe, "--alpha", 8, "--epochs", 2, "-o", out)
    config = json.loads((out / "adapter_config.json").read_text())
    assert (config["r"], config["lora_alpha"], result["steps"]) == (4, 8, 2)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (None, "no config.json"),
        ("{", "Cannot read"),
        ('{"model_type": "unheard-of"}', "Cannot read"),
        ('{"model_type": "vit"}', "no causal language model"),
        ('{"model_type": "llama", "quantization_config": {"quant_method": "awq"}}', "with awq"),
    ],
)
def test_a_folder_that_is_no_language_model_is_refused(config, message, tmp_path):
    if config:
        (tmp_path / "config.json").write_text(config)
    with pytest.raises(BadInput, match=message):
        plan([], str(tmp_path), TrainSettings())
