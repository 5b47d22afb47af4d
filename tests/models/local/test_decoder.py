import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest
import torch
import transformers
from transformers.models.llama.modeling_llama import LlamaMLP, LlamaRotaryEmbedding

from fixloop.errors import MachineFault
from fixloop.models.local import attention, parity
from fixloop.models.local.attention import Pass
from fixloop.models.local.cache import KVCache
from fixloop.models.local.decoder import Decoder
from fixloop.models.local.decoders import PlainDecoder, open_decoder
from fixloop.models.local.linears import has_bfloat16, pack_linears
from fixloop.models.local.sampling import Sampler
from support.models import FAMILIES, family_model, tiny_model

pytestmark = pytest.mark.model

SMALL = {"vocab_size": 200, "eos_token_id": None, "bos_token_id": None, "pad_token_id": 0}
WINDOWED = {"sliding_window": 7, "layer_types": ["sliding_attention", "full_attention"]}
SHARED_KV = {
    "num_hidden_layers": 4,
    "layer_types": WINDOWED["layer_types"] * 2,
    "num_kv_shared_layers": 2,
    "global_head_dim": 32,
    "hidden_size_per_layer_input": 8,
    "vocab_size_per_layer_input": 200,
}
BATCHED = {
    "mistral": {"sliding_window": 7},
    "qwen2": WINDOWED | {"use_sliding_window": True},
    "gemma3_text": WINDOWED,
    "gemma4_text": WINDOWED | SHARED_KV,
    "granitemoehybrid": {
        "layer_types": ["attention"] * 2,
        "position_embedding_type": "rope",
        "num_local_experts": 0,
        "shared_intermediate_size": 128,
        "attention_multiplier": 0.1,
        "residual_multiplier": 0.3,
    },
}
LONG_ROPE = {"rope_type": "dynamic", "factor": 4.0, "rope_theta": 1e4}
PLAIN = {
    "gemma2": WINDOWED,
    "gpt_oss": WINDOWED | {"num_local_experts": 2, "num_experts_per_tok": 1},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "llama": {"rope_parameters": LONG_ROPE},
}


def episode(seed, complete):
    """Turns after a shared opening. Some rewrite the end of the turn before, or much more."""
    chance = random.Random(seed)
    tokens, turns = list(range(10, 40)), []
    for cut in (0, 2, 60, 0):
        tokens += chance.choices(range(3, 9), k=chance.randrange(1, 150))
        turns.append(complete(tokens, chance.randrange(3, 9)))
        tokens = (tokens + turns[-1])[: max(len(tokens) + len(turns[-1]) - cut, 1)]
    return turns


def check_against_generate(model, kind, episodes):
    def plainly(prompt, most):
        output = model.generate(torch.tensor([prompt]), max_new_tokens=most, eos_token_id=None)
        return output[0, len(prompt) :].tolist()

    def ours(seed):
        cache = KVCache()
        return episode(seed, lambda prompt, most: decoder.complete(cache, prompt, most))

    expected = [episode(seed, plainly) for seed in range(episodes)]
    with closing(open_decoder(model, ())) as decoder, ThreadPoolExecutor(3) as pool:
        assert type(decoder) is kind
        assert list(pool.map(ours, range(episodes))) == expected


@pytest.mark.parametrize("family", [*FAMILIES, *BATCHED])
def test_batched_episodes_write_what_plain_generation_does(family, monkeypatch):
    monkeypatch.setattr("fixloop.models.local.decoder._TOKENS_A_PASS", 64)
    monkeypatch.setattr("fixloop.models.local.cache.REWIND", 4)
    monkeypatch.setattr("fixloop.models.local.cache._GROWTH", 2)
    is_real = family in FAMILIES
    model = family_model(family) if is_real else tiny_model(family, **SMALL | BATCHED[family])
    check_against_generate(model, Decoder, 4)


@pytest.mark.parametrize("family", PLAIN)
def test_what_cannot_be_batched_exactly_is_decoded_plainly(family, capsys):
    check_against_generate(tiny_model(family, **SMALL | PLAIN[family]), PlainDecoder, 1)
    assert "one turn at a time" in capsys.readouterr().err


FAULTS = {
    "tokens mix outside attention": (LlamaMLP, "forward", lambda own, m, x: own(m, x.cumsum(1))),
    "positions ignore the cache": (
        LlamaRotaryEmbedding,
        "forward",
        lambda own, m, x, position_ids: own(m, x, torch.arange(x.shape[1])[None]),
    ),
    "the window is lost": (
        attention.Pass,
        "mask",
        lambda own, shared, count, seen, window, *rest: own(shared, count, seen, None, *rest),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_parity_check_finds_a_fault_that_no_setting_declares(fault, monkeypatch):
    owner, name, faulty = FAULTS[fault]
    own = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: faulty(own, *given, **named))
    monkeypatch.setattr(parity, "_verdicts", {})
    family = "mistral" if owner is attention.Pass else "llama"  # Mistral's window is 4,096.
    assert "failed the parity check" in parity.obstacle(tiny_model(family, **SMALL).config)


def test_a_large_model_is_checked_from_its_configuration_alone():
    assert parity.obstacle(transformers.Qwen3Config(dtype="bfloat16")) is None


@pytest.mark.parametrize(
    ("stored", "scale", "fits"),
    [
        ("bfloat16", 1, True),
        ("float32", 1, False),
        ("bfloat16", 1e-5, False),
        ("bfloat16", 1e7, False),
    ],
)
@torch.inference_mode()
def test_weights_are_kept_in_half_precision_only_if_that_loses_nothing(stored, scale, fits):
    torch.manual_seed(0)
    model, x = torch.nn.Sequential(torch.nn.Linear(64, 96)), torch.randn(1, 5, 64)
    model[0].weight.copy_((model[0].weight * scale).to(getattr(torch, stored)))
    expected = model(x)
    pack_linears(model)
    assert model[0].is_half == (fits and torch.backends.quantized.engine == "x86")
    assert (model(x) - expected).norm() < 1e-6 * expected.norm()


@pytest.mark.parametrize(("stored", "rounds"), [("bfloat16", has_bfloat16()), ("float32", False)])
@torch.inference_mode()
def test_a_wide_product_is_in_bfloat16_only_if_the_weights_and_the_cpu_have_it(stored, rounds):
    torch.manual_seed(0)
    model, x = torch.nn.Sequential(torch.nn.Linear(512, 96)), torch.randn(1, 5, 512)
    model[0].weight.copy_(model[0].weight.to(getattr(torch, stored)))
    expected = model(x)
    pack_linears(model)
    error = float((model(x) - expected).norm() / expected.norm())
    assert model(x).dtype == torch.float32 and error < 2**-8 and (error > 1e-5) == rounds


@pytest.fixture
def decoder():
    with closing(open_decoder(tiny_model(**SMALL), ())) as decoder:
        yield decoder


@pytest.fixture
def passes(monkeypatch):
    """The number of tokens in each forward pass that a decoder has made."""
    sizes = []

    def counted(work):
        sizes.append(sum(len(new) for _, new in work))
        return Pass(work)

    monkeypatch.setattr("fixloop.models.local.decoder.Pass", counted)
    return sizes


def test_a_later_turn_and_a_later_episode_compute_only_their_new_tokens(decoder, passes):
    cache, prompt = KVCache(), list(range(100))
    prompt += [*decoder.complete(cache, prompt, 1), 7, 8, 9]
    decoder.complete(cache, prompt, 1)
    assert sum(passes) == len(prompt)
    decoder.complete(KVCache(), [*range(80), 5, 5], 1)
    assert sum(passes) == len(prompt) + 2


def test_attempts_that_start_together_compute_their_prompt_once(decoder, passes, monkeypatch):
    decoder.complete(KVCache(), [*range(50), 5], 1)  # An earlier task, with the same system prompt.
    prompt, before = [*range(50), *range(199, 59, -1)] * 4, sum(passes)
    step = decoder._step

    def step_once_all_have_asked(active):
        monkeypatch.setattr(decoder, "_step", step)
        while len(active) + decoder._requests.qsize() < 4:
            time.sleep(0.001)

    monkeypatch.setattr(decoder, "_step", step_once_all_have_asked)
    with ThreadPoolExecutor(4) as pool:
        turns = list(pool.map(lambda _: decoder.complete(KVCache(), prompt, 1), range(4)))
    assert sum(passes) - before == len(prompt) - 50 + 3
    assert turns == [PlainDecoder(tiny_model(**SMALL), ()).complete(KVCache(), prompt, 1)] * 4


def test_a_turn_that_was_written_before_takes_few_passes(decoder, passes):
    first = decoder.complete(KVCache(), list(range(20)), 39)
    before = len(passes)
    assert decoder.complete(KVCache(), list(range(20)), 39) == first
    assert len(passes) - before == 3


def test_sampling_follows_the_seed_whatever_the_decoder_and_its_drafts(decoder):
    plain = PlainDecoder(tiny_model(**SMALL), ())
    turns = [
        each.complete(KVCache(), list(range(20)), 20, Sampler(0.9, 0.9, seed))
        for each, seed in [(plain, 1), (decoder, 1), (decoder, 1), (decoder, 2)]
    ]
    assert turns[0] == turns[1] == turns[2] != turns[3]


def test_samples_follow_the_scores_within_top_p():
    scores = torch.tensor([0.5, 0.3, 0.15, 0.05]).log()
    picks = [Sampler(1.0, 0.79, 0).pick(scores, place) for place in range(1000)]
    assert {*picks} == {0, 1} and picks.count(0) / 1000 == pytest.approx(5 / 8, abs=0.05)


def test_a_sliding_layer_forgets_what_is_behind_its_window():
    cache = KVCache()
    for _ in range(40):
        seen = cache.extend("layer", torch.zeros(2, 1, 100, 1), window=50)
        cache.tokens += [0] * 100
    assert seen.shape[2] == 149 and seen.untyped_storage().nbytes() < 2 * 1000 * 4


def test_writing_ends_at_a_stop_token_and_a_closed_decoder_refuses():
    with closing(open_decoder(tiny_model(**SMALL), range(200))) as decoder:
        assert len(decoder.complete(KVCache(), [1, 2, 3], 50)) == 1
    with pytest.raises(MachineFault, match="closed"):
        decoder.complete(KVCache(), [1], 1)


CPU_FULL = RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes")


def test_running_out_of_memory_shrinks_the_batch_and_changes_no_token(capsys):
    model, passes = tiny_model("mistral", **SMALL | BATCHED["mistral"]), count(1)

    def exhaust(layer, arguments, named, output):  # After a layer has written to the caches.
        if shared := named.get("episodes"):
            number = next(passes)
            if number in (8, 20) or (number > 8 and sum(shared.counts) > 150):
                raise torch.OutOfMemoryError if number == 8 else CPU_FULL

    model.model.layers[0].register_forward_hook(exhaust, with_kwargs=True)
    check_against_generate(model, Decoder, 4)
    assert "Out of memory. Going on" in capsys.readouterr().err


@pytest.mark.parametrize("kind", [open_decoder, PlainDecoder])
def test_only_an_episode_that_does_not_fit_alone_fails(kind):
    def exhaust(embedding, arguments):
        if 199 in arguments[0][0].tolist():
            raise CPU_FULL

    model = tiny_model(**SMALL)
    model.get_input_embeddings().register_forward_pre_hook(exhaust)
    with closing(kind(model, ())) as decoder, ThreadPoolExecutor(3) as pool:
        turns = [pool.submit(decoder.complete, KVCache(), [1, n, 3], 3) for n in (5, 199, 6)]
        assert len(turns[0].result()) == len(turns[2].result()) == 3
        with pytest.raises(MachineFault, match="Out of memory, with one episode of 3 tokens"):
            turns[1].result()
