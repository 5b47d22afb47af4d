"""Engines, with a stand-in for vLLM. tests/train/export/test_serving.py runs a real llama.cpp."""

import json
import os
import random
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from fixloop import api
from fixloop.agent.trajectory import Call
from fixloop.config.eval import Decoding, EvalSettings, ModelChoice
from fixloop.data_gen.real.formats.folders import import_tasks
from fixloop.errors import BadInput, MachineFault, OutOfReach
from fixloop.eval.results.run import load_run
from fixloop.models.chat import Chat
from fixloop.models.engines import llama_cpp
from fixloop.models.engines.engine import Serving
from fixloop.models.engines.parity import PLACES, require_parity
from fixloop.models.engines.server import serving
from fixloop.models.engines.vllm import Vllm
from fixloop.models.factory import open_model, settled
from fixloop.models.local.base_cache import BaseModelCache
from fixloop.storage.scratch import scratch
from support import vllm
from support.models import conversation, family_tokenizer, save_family
from support.projects import task_folder

pytestmark = pytest.mark.model
SETTINGS = EvalSettings(engine="vllm", context_tokens=2000, turn_tokens=100, batch=3)


class StandIn:
    def __init__(self, folder):
        self.folder = folder
        (folder / "vllm").write_text(f"#!{sys.executable} -IS\n{Path(vllm.__file__).read_text()}")
        (folder / "vllm").chmod(0o755)

    def replies(self, *replies):
        (self.folder / "replies.json").write_text(json.dumps(replies))

    def __getitem__(self, name):
        return json.loads((self.folder / "seen.json").read_text())[name]

    def living(self):
        found = []
        for pid in self["pids"]:
            with suppress(psutil.NoSuchProcess):
                found += [pid] if psutil.Process(pid).status() != "zombie" else []
        return found


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return StandIn(tmp_path)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return ModelChoice(model=str(save_family("qwen2_5", tmp_path_factory.mktemp("base"))))


def tokens_of(messages):
    """The prompt for the last message, and that message as a model would write it."""
    [trained] = Chat(family_tokenizer("qwen2_5")).sequences(messages)
    return trained.ids[: trained.turns[-1].start], trained.ids[trained.turns[-1].start :]


def test_the_server_gets_our_tokens_and_our_parser_reads_its_own(server, base):
    prompt, turn = tokens_of(conversation()[:3])
    server.replies(turn[:4], [*turn[4:], 7, 7], [7] * 100)  # It stops early, and then late.
    with open_model(base, SETTINGS) as model:
        acted, cut = (model.policy().act(conversation()[:2]) for _ in range(2))
    assert (acted.thought, acted.call) == ("Look.", conversation()[2].tool_calls[0])
    assert (acted.prompt_tokens, acted.tokens, acted.cut_off) == (len(prompt), len(turn), False)
    assert cut.cut_off
    first, second, _ = server["requests"]
    assert (first["prompt"], first["max_tokens"], first["temperature"]) == (prompt, 100, 0)
    assert (second["prompt"], second["max_tokens"]) == (prompt + turn[:4], 96)
    assert turn[-1] in first["stop_token_ids"]
    for flag in ("--generation-config vllm", "--max-model-len 2000", "--max-num-seqs 3"):
        assert flag in server["command"]
    assert server["mode"] == 0o700 and server["key"] not in server["command"]
    assert not server.living()


@pytest.mark.parametrize(
    ("fault", "said"), [(500, "500.*EngineDeadError"), ("die", "no answer"), ([], "wrote nothing")]
)
def test_a_servers_fault_is_the_machines(server, base, fault, said):
    server.replies(fault)
    with open_model(base, SETTINGS) as model, pytest.raises(MachineFault, match=said):
        model.policy().act(conversation()[:2])
    assert not server.living()


def test_a_run_scores_no_fault_and_resumes_on_its_engine(server, base, tmp_path):
    tasks = import_tasks(task_folder(tmp_path / "task"), tmp_path / "tasks").folder
    flags = {"model": base.model, "output": tmp_path / "run", "tools": "compact", "max_turns": 1}
    with pytest.raises(OutOfReach, match=r"(?s)vllm did not start.*No available memory"):
        api.evaluate(tasks, engine="vllm", **flags)
    server.replies("die")
    with pytest.raises(MachineFault, match="1 episodes were not scored"):
        api.evaluate(tasks, engine="vllm", **flags)
    server.replies(tokens_of(conversation()[:3])[1])
    api.evaluate(tasks, **flags)
    run = load_run(tmp_path / "run")
    [episode] = run.episodes.values()
    assert episode.trajectory.messages[2].tool_calls == (
        Call.of("search_code", {"query": "def add"}),
    )
    assert (run.identity["engine"], run.identity["precision"]) == ("vllm", "full weights, on vllm")
    assert "--max-model-len auto" in server["command"]  # The model's own may not fit.


def test_a_base_that_an_earlier_run_loaded_is_freed_for_the_server(server, base):
    server.replies()
    cache = BaseModelCache()
    loaded = weakref.ref(cache.base(Path(base.model), quantized=False))
    with open_model(base, SETTINGS, cache):
        assert loaded() is None


def test_an_output_of_the_built_in_decoder_names_no_engine(base):
    assert settled(base, EvalSettings(), {"weights": "full"})[0] == {"weights": "full"}
    assert "engine" not in EvalSettings().model_dump()


@pytest.mark.parametrize(("engine", "command"), [("vllm", "uv tool"), ("llama.cpp", "conda")])
def test_a_missing_program_gets_the_command_that_installs_it(engine, command, base, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(OutOfReach, match=f"{command} install"), ExitStack() as stack:
        stack.enter_context(open_model(base, Decoding(engine=engine)))
    with pytest.raises(OutOfReach, match=f"{command} install"):  # Before an output is begun.
        settled(base, EvalSettings(engine=engine), {})


def test_the_server_outlives_the_thread_that_started_it(server, base):
    server.replies([7] * 100)
    with ExitStack() as stack:
        with ThreadPoolExecutor(1) as thread:
            model = thread.submit(stack.enter_context, open_model(base, SETTINGS)).result()
        assert model.policy().act(conversation()[:2]).tokens == 100
        assert len(server.living()) == 2


def test_the_server_and_its_children_end_when_fixloop_is_killed(server, tmp_path):
    server.replies()
    script = """if True:
        import pathlib, sys
        from fixloop.models.engines.server import Launch, serving
        from fixloop.storage.scratch import scratch
        with scratch() as folder, serving(
            Launch(["vllm", "--uds", folder / "s"], folder / "s", "VLLM_API_KEY")
        ):
            print(flush=True)
            input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as fixloop:
        fixloop.stdout.readline()
        started = [psutil.Process(pid) for pid in server["pids"]]
        fixloop.kill()
    psutil.wait_procs(started, timeout=20)
    assert not server.living()


@pytest.mark.parametrize(("precision", "kind"), [("nf4", "q8_0"), ("full", "bf16")])
def test_llama_cpp_rounds_only_nf4_further_to_fit_a_gpu(precision, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(llama_cpp, "fits_unquantised", lambda _: False)
    engine = llama_cpp.LlamaCpp(Serving(tmp_path, "", {}, None, precision, 64, 1, {}))
    about = engine.about(SimpleNamespace(ask=lambda _: {"build_info": "b1"}))
    assert about["precision"] == f"{precision} weights, {kind} on llama.cpp"


def test_llama_cpp_sets_aside_a_long_context_only_if_it_was_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(llama_cpp, "find_converter", lambda *_: tmp_path)
    monkeypatch.setattr(llama_cpp.LlamaCpp, "_base", lambda *_: tmp_path)
    for asked, size in [(True, 2**18), (False, 2**16)]:
        terms = Serving(tmp_path, "", {}, None, "full", 2**18, 1, {}, asked)
        command = (engine := llama_cpp.LlamaCpp(terms)).launch(tmp_path).command
        assert command[command.index("--ctx-size") + 1] == size
    with pytest.raises(MachineFault, match="room for 65,537 tokens"):
        engine.write(None, [1], 2**16, 0, Decoding())


def test_vllm_applies_an_adapter_to_nf4_unless_it_may_miss_gemmas_values(
    server, tmp_path, monkeypatch
):
    monkeypatch.setenv("STAND_IN_VERSION", "0.20.1")
    (tmp_path / "adapter_config.json").write_text('{"r": 24}')
    config = {"text_config": {"attention_k_eq_v": True}}
    engine = Vllm(Serving(tmp_path, "", config, tmp_path, "nf4", 64, 1, {}))
    server.replies({"token_id:5": -1.5}, [3])
    with scratch() as private, serving(engine.launch(private)) as running:
        assert engine.likeliest(running, [1], tuned=False) == {5: -1.5}
        assert engine.write(running, [1], 1, 0, Decoding()) == [3]
        with pytest.raises(OutOfReach, match="to its keys alone"):
            engine.about(running)
    assert [request["model"] for request in server["requests"]] == ["base", "tuned"]
    assert "--quantization bitsandbytes --enable-lora --max-lora-rank 32" in server["command"]


@pytest.mark.parametrize(
    ("noise", "effect", "applied", "refused"),
    [
        (0.05, 2, 1, None),
        (0.05, 0.01, 1, None),
        (0.05, 2, 0.5, "this adapter"),
        (0.05, 0.5, 0, "this adapter"),
        (0.3, 0.5, 0, "this adapter"),
        (2, 2, 1, "this model"),
        (float("nan"), 2, 1, "this model"),
    ],
)
def test_parity_allows_rounding_and_no_more(noise, effect, applied, refused):
    draw = random.Random(0).gauss
    base = [[draw(-5, 1) for _ in range(10)] for _ in range(PLACES)]
    tuned = [[score + draw(0, effect) for score in row] for row in base]

    def likeliest(prompt, is_tuned):
        draw = random.Random(f"{prompt} {bool(is_tuned * applied)}").gauss  # Rounding repeats.
        pairs = enumerate(zip(base[len(prompt) - 1], tuned[len(prompt) - 1], strict=True))
        return {t: a + is_tuned * applied * (b - a) + draw(0, noise) for t, (a, b) in pairs}

    with pytest.raises(BadInput, match=refused) if refused else ExitStack():
        require_parity("vllm", likeliest, range(PLACES), base, tuned)
