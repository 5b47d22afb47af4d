"""A real llama-server: behind --base-url with an export, and as the engine with an adapter."""

import functools
import json
import os
import re
import shutil
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import psutil
import pytest
import tokenizers
import transformers
from llama import llama_server
from safetensors.torch import load_file, save_file

from fixloop import api
from fixloop.agent.calls import write_turn
from fixloop.agent.episode import roll_out, system_prompt
from fixloop.agent.policy import action
from fixloop.config import EpisodeSettings, EvalSettings
from fixloop.config.eval import Decoding, ModelChoice
from fixloop.data_gen.real.formats.folders import import_tasks
from fixloop.errors import BadInput
from fixloop.eval.results.run import load_run
from fixloop.models.chat import Chat
from fixloop.models.engines import llama_cpp
from fixloop.models.factory import open_model
from fixloop.models.local.cache import KVCache
from fixloop.models.served import model as served_model
from fixloop.train.export import ExportSettings, export
from support.calc import Scripted
from support.models import (
    FAMILIES,
    conversation,
    family_model,
    family_tokenizer,
    real_template,
    tune,
)
from support.projects import fixloop_json, task_folder

pytestmark = [
    pytest.mark.model,
    pytest.mark.skipif(
        not (shutil.which("llama-server") or os.environ.get("CI")), reason="needs llama-server"
    ),
]
BASH = EpisodeSettings(protocol="bash", tools="compact")
ALONE = "-t", 1, "-np", 1


def merges_of(text):
    """BPE merges that make each word of `text` one token, so that training on it is quick."""
    bpe = tokenizers.Tokenizer(tokenizers.models.BPE())
    words = re.findall("▁?[A-Za-z]+", text.replace(" ", "▁"))
    bpe.train_from_iterator(words, tokenizers.trainers.BpeTrainer(show_progress=False))
    return [tuple(pair) for pair in json.loads(bpe.to_str())["model"]["merges"]]


def gemma4():
    """llama.cpp takes only Gemma's own kind of vocabulary, which falls back on bytes."""
    words = ["<pad>", "<unk>", "<mask>", *FAMILIES["gemma4"][2], "▁", "\n"]
    words += [*map(chr, range(33, 127)), *(f"<0x{byte:02X}>" for byte in range(256))]
    learnt = merges_of(system_prompt(BASH))
    words += ["".join(pair) for pair in learnt]
    tokenizer = transformers.GemmaTokenizer(
        vocab={word: number for number, word in enumerate(dict.fromkeys(words))},
        merges=learnt,
        extra_special_tokens=FAMILIES["gemma4"][2][2:],
        chat_template=real_template("gemma4_v10"),
    )
    ends = {"eos_token_id": tokenizer.eos_token_id, "bos_token_id": tokenizer.bos_token_id}
    return family_model("gemma4", vocab_size=len(tokenizer), **ends), tokenizer


@functools.cache
def exported(root):
    """A task, the turns that a model was taught on it, and its tokenizer. The export is in out/."""
    folder, (model, tokenizer) = root / "served", gemma4()
    for part in (model, tokenizer):
        part.save_pretrained(folder / "base")
    tasks = import_tasks(task_folder(folder / "task"), folder / "tasks")
    turns = [action("So.", "bash", command="echo 7"), action("So.", "submit", summary=" a\n")]
    taught = roll_out(tasks.task("task"), Scripted(*turns), BASH)
    adapter = tune(folder / "base", taught.messages, folder, steps=50)
    export(adapter, folder / "out", ExportSettings(gguf="f16"))
    return folder, tasks.task("task"), taught, tokenizer


def test_a_served_export_is_given_the_trained_prompt_and_writes_the_trained_turns(
    tmp_path, tmp_path_factory, monkeypatch
):
    folder, _, taught, tokenizer = exported(tmp_path_factory.getbasetemp())
    with llama_server(folder / "out/model-f16.gguf", "-c", 4096, *ALONE) as url:
        served = ["--base-url", url, "--model", "tuned", "--style", folder / "out"]
        fixloop_json("eval", folder / "tasks", *served, "--protocol", "bash", "-o", tmp_path)
        # The model was not taught text calls, so a grammar makes it write one.
        wanted, as_text = taught.messages[4], Chat(tokenizer, calls="text")
        forced = {"grammar": f"root ::= {json.dumps(write_turn(wanted))}", "temperature": 0}
        monkeypatch.setattr(served_model, "sampling", lambda *_: forced)
        choice = ModelChoice(model="tuned", base_url=url)
        with closing(served_model.ServedModel(choice, Decoding(), as_text.style)) as model:
            acted = model.policy().act(taught.messages[:4])

    assert (acted.thought, acted.call, acted.quirks) == ("So.", wanted.tool_calls[0], ())
    assert acted.prompt_tokens == len(as_text.prompt(taught.messages[:4]))
    [played] = (episode.trajectory for episode in load_run(tmp_path).episodes.values())
    assert played.messages == taught.messages
    chat = Chat(tokenizer)
    lengths = [len(chat.prompt(played.messages[:end])) for end in (2, 4)]
    assert [turn.prompt_tokens for turn in played.turns] == lengths


def test_the_real_servers_own_refusals_and_silences_are_understood(tmp_path_factory, monkeypatch):
    folder, task, taught, _ = exported(tmp_path_factory.getbasetemp())
    key = "a-key-for-this-test"
    with llama_server(folder / "out/model-f16.gguf", "-c", 1024, "--api-key", key, *ALONE) as url:

        def served(key, **choice):
            monkeypatch.setenv("OPENAI_API_KEY", key)
            choice |= {"style": str(folder / "out"), "key_env": "OPENAI_API_KEY"}
            return open_model(ModelChoice(model="m", base_url=url, **choice), Decoding())

        with served("wrong") as model, pytest.raises(BadInput, match="Set OPENAI_API_KEY"):
            roll_out(task, model.policy(), BASH)
        with served(key) as model:
            assert roll_out(task, model.policy(), BASH).ending == "submitted"
            overflowing = replace(task, issue="word " * 300)
            assert roll_out(overflowing, model.policy(), BASH).ending == "context_full"
        # It answers to any model's name, with the one model that it has.
        with served(key, adapter="lora") as model, pytest.raises(BadInput, match="changes nothing"):
            model.check(taught.messages[:2])


@pytest.mark.parametrize("family", FAMILIES)
def test_llama_server_renders_the_prompt_that_was_trained_on(family, tmp_path_factory, tmp_path):
    file = exported(tmp_path_factory.getbasetemp())[0] / "out/model-f16.gguf"
    tokenizer = family_tokenizer(family)
    tokenizer.bos_token = "<bos>"  # That of the file, which the server adds apart from the text.
    chat, template = Chat(tokenizer), tmp_path / "template"
    template.write_text(chat.template)
    request = json.dumps(chat.style.request(conversation())).encode()
    with (
        llama_server(file, "--chat-template-file", template, "-c", 256, *ALONE) as url,
        urllib.request.urlopen(url.replace("/v1", "/apply-template"), request) as reply,
    ):
        trained = chat.decode(chat.prompt(conversation()))
        assert json.load(reply)["prompt"] == trained.removeprefix("<bos>")


def test_a_small_type_goes_through_the_quantiser_and_joins_a_finished_export(tmp_path_factory):
    folder = exported(tmp_path_factory.getbasetemp())[0]
    files = export(folder / "adapter", folder / "out", ExportSettings(gguf="q4_k_m")).files
    assert files["model-q4_k_m.gguf"] < files["model-f16.gguf"]
    assert "FROM ./model-q4_k_m.gguf" in (folder / "out/Modelfile").read_text()


def servers():
    return [child for child in psutil.Process().children() if child.name() == "llama-server"]


def test_the_engine_plays_the_built_in_decoders_episode(tmp_path, tmp_path_factory):
    folder, _, taught, _ = exported(tmp_path_factory.getbasetemp())
    model = {"model": folder / "base", "adapter": folder / "adapter", "protocol": "bash"}
    turns = {}
    for engine in ("builtin", "llama.cpp"):
        api.evaluate(folder / "tasks", output=tmp_path / engine, engine=engine, batch=1, **model)
        run = load_run(tmp_path / engine)
        [played] = (episode.trajectory for episode in run.episodes.values())
        assert played.messages == taught.messages
        turns[engine] = [(turn.prompt_tokens, turn.tokens) for turn in played.turns]
    assert turns["llama.cpp"] == turns["builtin"]
    assert run.identity["precision"] == "nf4 weights, bf16 on llama.cpp"
    assert not servers()


def test_the_engine_is_private_and_finishes_any_turn_in_a_shared_cache(
    tmp_path_factory, monkeypatch
):
    folder = exported(tmp_path_factory.getbasetemp())[0]
    monkeypatch.setattr(llama_cpp, "CACHE_TOKENS", 256)
    settings = EvalSettings(
        engine="llama.cpp", precision="nf4", context_tokens=256, temperature=2, batch=4
    )
    with open_model(ModelChoice(model=str(folder / "base")), settings) as model:
        command = servers()[0].cmdline()
        assert command[command.index("--host") + 1] == "127.0.0.1"
        url = f"http://127.0.0.1:{command[command.index('--port') + 1]}/completion"
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(url, b'{"prompt": [5], "n_predict": 1}')
        # Each fills the whole cache, with bytes that are no UTF-8.
        with ThreadPoolExecutor(4) as threads:
            turns = [*threads.map(lambda n: model.write(KVCache(), [30 + n] * 200, n), range(8))]
    assert max(length for _, length in turns) == 56
    assert any("\ufffd" in model.chat.decode(tokens) for tokens, _ in turns)


def test_a_server_that_skips_a_part_of_the_adapter_is_refused(
    tmp_path, tmp_path_factory, monkeypatch
):
    folder = exported(tmp_path_factory.getbasetemp())[0]
    file = shutil.copytree(folder / "adapter", tmp_path / "other") / "adapter_model.safetensors"
    tensors = load_file(file)
    [shared] = (name for name in tensors if "layers.1.self_attn.k_proj.lora_B" in name)
    save_file(tensors | {shared: tensors[shared] * 0}, file)
    own = llama_cpp.LlamaCpp._lora
    monkeypatch.setattr(llama_cpp.LlamaCpp, "_lora", lambda *job: own(*job[:2], folder / "adapter"))
    choice = ModelChoice(model=str(folder / "base"), adapter=str(file.parent))
    with (
        pytest.raises(BadInput, match="does not compute this adapter"),
        open_model(choice, EvalSettings(engine="llama.cpp", batch=1)),
    ):
        pass
    assert not servers()
