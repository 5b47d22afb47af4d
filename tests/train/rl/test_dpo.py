import math

import pytest
import torch
from safetensors.torch import load_file

from fixloop.agent.stalls import REPEAT_NOTICE
from fixloop.agent.trajectory import Demonstration, Message, Preference
from fixloop.config import TrainSettings
from fixloop.errors import BadInput
from fixloop.models.chat import Chat
from fixloop.storage.store import open_output
from fixloop.train.curves import read_curves
from fixloop.train.qlora import train
from fixloop.train.rl.dpo import DpoTrainer
from fixloop.train.rl.pairs import pairs_of, tokenize_pairs
from support.models import conversation, family_tokenizer, tuned_family, turn

pytestmark = pytest.mark.model


def reply(text):
    return Message(role="tool", content=text)


MESSAGES = (
    *conversation()[:2],
    turn("Look.", query="add"),
    reply("calc.py:1"),
    turn("Look again.", loss=False, query="add"),
    reply(f"calc.py:1{REPEAT_NOTICE}"),
    turn("Elsewhere.", query="sub"),
    reply("calc.py:5"),
    turn("Needless, but new.", loss=False, query="x"),
    reply("calc.py:9"),
    turn("On.", query="y"),
    reply("calc.py:2"),
    Message(role="assistant", content="Hmm."),
    Message(role="user", content="Error: no call found."),
    turn("A call.", query="z"),
    reply("calc.py:3"),
)
TAKEOVER = Preference(at=4, chosen=turn("Read it.", query="calc"), rejected=MESSAGES[4])
ROW = Demonstration(
    task_id="a", project="p", bug_class="c", messages=MESSAGES, preferences=(TAKEOVER,)
)


def test_pairs_come_from_the_takeover_and_from_after_each_futile_call():
    later = [Preference(at=at, chosen=MESSAGES[at], rejected=MESSAGES[at - 2]) for at in (6, 14)]
    assert pairs_of(ROW) == [TAKEOVER, *later]
    assert pairs_of(ROW.model_copy(update={"drill": "edit"})) == []


@pytest.mark.parametrize("family", ["smollm2", "qwen3", "gemma4"])
def test_both_sides_are_one_turn_after_the_prompt_of_evaluation(family):
    chat = Chat(family_tokenizer(family))
    examples = iter(tokenize_pairs([ROW], chat, 8192).examples)
    for pair in pairs_of(ROW):
        prompt = chat.prompt(MESSAGES[: pair.at])
        for expected, example in zip((pair.chosen, pair.rejected), examples, strict=False):
            assert example.ids[: -example.loss_tokens] == prompt
            assert expected.content in chat.decode(example.ids[len(prompt) :])


def test_a_long_pair_is_counted_and_never_cut():
    chat = Chat(family_tokenizer("smollm2"))
    whole = tokenize_pairs([ROW], chat, 8192).examples
    found = tokenize_pairs([ROW], chat, max(len(example.ids) for example in whole[:2]))
    assert (found.examples, found.too_long) == (whole[:2], 2)
    with pytest.raises(BadInput, match="all 3 pairs are longer than 9 tokens"):
        tokenize_pairs([ROW], chat, 9)
    with pytest.raises(BadInput, match="generate --correct"):
        tokenize_pairs(
            [ROW.model_copy(update={"messages": MESSAGES[:4], "preferences": ()})], chat, 8192
        )


def test_it_learns_against_the_adapter_that_it_starts_from_and_resumes(
    tmp_path, tmp_path_factory, monkeypatch
):
    base, parent = tuned_family("qwen2_5", tmp_path_factory.getbasetemp())
    with open_output(tmp_path / "data", "trajectories", {"episode": {}}) as data:
        for task in "ab":
            data.append("train.jsonl", ROW.model_copy(update={"task_id": task}))
        data.finish({})
    fields = {"max_steps": 3, "learning_rate": 1e-3, "held_out": 0.5, "checkpoint_seconds": 0}

    def run(name):
        train(data.path, str(base), tmp_path / name, TrainSettings(method="dpo", **fields), parent)
        return load_file(tmp_path / name / "adapter_model.safetensors")

    whole, curves = run("whole"), read_curves(tmp_path / "whole")
    assert curves[0].loss == pytest.approx(math.log(2))  # The model is still its reference.
    assert curves[-1].held_out_loss < curves[-1].loss < curves[0].loss
    start = load_file(parent / "adapter_model.safetensors")
    torch.testing.assert_close(whole, start, rtol=0, atol=4e-3)
    assert not (tmp_path / "whole/ref").exists()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(DpoTrainer, "evaluate", lambda *_, **__: 1 / 0)
        run("broken")
    torch.testing.assert_close(run("broken"), whole, rtol=0, atol=0)
