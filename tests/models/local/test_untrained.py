import pytest
import torch

from fixloop.config import TrainSettings
from fixloop.models.local.untrained import trainable_chat
from fixloop.train.job import Job, Material
from support.models import family_model, family_tokenizer

pytestmark = pytest.mark.model


@pytest.mark.parametrize(
    ("token", "like", "tied", "calls"),
    [
        ("<tool_call>", "</tool_call>", False, "text"),
        ("</tool_call>", "<|endoftext|>", True, "text"),
        ("<tool_call>", None, False, "text"),
        ("<|im_start|>", None, False, "native"),  # The model never has to write it.
    ],
)
def test_a_model_that_cannot_write_its_call_tags_trains_with_text_calls(
    token, like, tied, calls, tmp_path
):
    model = family_model("qwen2_5", tie_word_embeddings=tied)
    tokenizer, head = family_tokenizer("qwen2_5"), model.lm_head.weight.data
    row = tokenizer.convert_tokens_to_ids
    head[row(token)] = head[row(like)] * 1.001 if like else torch.zeros(64)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    material = Material("data", None, "full", ())
    job = Job(material, str(tmp_path), tmp_path / "out", TrainSettings(), None)
    assert job.open_chat()[1].calls == calls
    assert trainable_chat(tmp_path, tokenizer, "native").calls == "native"
