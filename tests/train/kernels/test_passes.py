"""Every saving leaves the loss and the gradients those of the plain computation."""

import random
from math import inf

import pytest
import torch
import transformers
from transformers.models.llama import modeling_llama

from fixloop.config import TrainSettings
from fixloop.models.local import loading
from fixloop.train.data.prefixes import grow
from fixloop.train.data.tokens import IGNORED, Example
from fixloop.train.kernels import attention, trial
from fixloop.train.kernels.blocked import blocked_attention
from fixloop.train.kernels.parity import our_step, plain_step, wake
from fixloop.train.kernels.passes import Passes
from fixloop.train.kernels.projections import Projection
from fixloop.train.planning import shapes
from fixloop.train.planning.architecture import add_adapters
from support.models import family_model, save_quantised, tiny_model

pytestmark = pytest.mark.model

SMALL = {"vocab_size": 256, "pad_token_id": 0, "num_hidden_layers": 3}
MIXED = {"sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"] * 2}
FOUR = SMALL | MIXED | {"num_hidden_layers": 4}
GRANITE = {
    "layer_types": ["attention"] * 3,
    "position_embedding_type": "rope",
    "num_local_experts": 0,
    "shared_intermediate_size": 128,
    "mamba_n_heads": 4,
    "embedding_multiplier": 12,
    "attention_multiplier": 0.06,
    "residual_multiplier": 0.263,
    "logits_scaling": 4,
}
SHARING = {
    "llama": lambda: tiny_model("llama", **SMALL),
    "granite": lambda: tiny_model("granitemoehybrid", **SMALL, **GRANITE),
    "qwen2": lambda: tiny_model("qwen2", **FOUR, use_sliding_window=True),
    "qwen3_moe": lambda: family_model("qwen3_coder"),
    "phi3": lambda: tiny_model("phi3", **SMALL, sliding_window=24),
    "gpt2": lambda: tiny_model("gpt2", **SMALL, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0),
    "gemma3": lambda: tiny_model("gemma3_text", **FOUR),
    "gemma4 31B": lambda: family_model("gemma4", initializer_range=0.05),
    "gemma4 E4B": lambda: family_model(
        "gemma4",
        **FOUR,
        num_kv_shared_layers=2,
        hidden_size_per_layer_input=16,
        vocab_size_per_layer_input=256,
        attention_k_eq_v=False,
    ),
}
FALLING_BACK = {
    "recurrent": lambda: tiny_model(
        "lfm2", **SMALL, layer_types=["conv", "full_attention", "conv"]
    ),
    "capped scores": lambda: tiny_model("gemma2", **SMALL, sliding_window=24),
}


def examples():
    """A prompt, two tasks under it, a copy, a prefix of another, and one that shares nothing."""
    chance = random.Random(0)

    def words(count):
        return [chance.randrange(1, 256) for _ in range(count)]

    prompt, issue = words(40), words(35)
    first = prompt + issue + words(80)
    rows = [first, first, first[:100], prompt + issue + words(9), prompt + words(30), words(20)]
    return [
        Example("task", at, ids, [token if chance.random() < 0.4 else IGNORED for token in ids])
        for at, ids in enumerate(rows)
    ]


def tuned_model(model, folder, monkeypatch, dtype=torch.float32, dropout=0):
    monkeypatch.setattr(loading, "device_and_dtype", lambda: (torch.device("cpu"), dtype))
    chance = torch.Generator().manual_seed(0)
    for weight in (w for w in model.parameters() if w.dim() == 1):  # Norms and biases.
        weight.data.uniform_(0.2, 0.8, generator=chance)
    model.save_pretrained(folder)
    return wake(add_adapters(loading.load_base(folder), TrainSettings(dropout=dropout))).train()


@pytest.mark.parametrize("name", SHARING | FALLING_BACK)
def test_loss_and_gradients_are_the_plain_ones(name, tmp_path, monkeypatch):
    tuned = tuned_model((SHARING | FALLING_BACK)[name](), tmp_path, monkeypatch)
    assert (trial.obstacle(tuned.config) is None) == (name in SHARING)
    step = examples()
    plain, passes = plain_step(tuned, step), Passes(tuned, plain=name not in SHARING)
    for worth, checkpointed in [(1, 0), (40, 9)] if name in SHARING else [(inf, 1)]:
        ours = our_step(tuned, passes, step, grow(step, worth), checkpointed)
        assert max(ours.distance(plain)) < 1e-4


def mixing_tokens(self, x):
    return self.down_proj(self.act_fn(self.gate_proj(x)) * self.up_proj(x.cummax(1).values))


def clamping(self, x):
    gate = self.gate_proj(x).clamp(max=self.config.swiglu_limit)
    return self.down_proj(self.act_fn(gate) * self.up_proj(x))


def masking_a_window(config, **named):
    return transformers.masking_utils.create_sliding_window_causal_mask(config, **named)


@pytest.mark.parametrize(
    ("owner", "name", "change", "verdict"),
    [
        (modeling_llama.LlamaMLP, "forward", mixing_tokens, "failed the parity check"),
        (modeling_llama.LlamaMLP, "forward", clamping, "failed the parity check"),
        (modeling_llama, "create_causal_mask", masking_a_window, "failed the parity check"),
        (modeling_llama.LlamaRMSNorm, "forward", lambda _, x: x * torch.nan, "failed the parity"),
        (modeling_llama.LlamaModel, "forward", lambda _, input_ids: 0, "could not run (TypeError"),
    ],
)
def test_an_architecture_that_the_passes_would_change_fails_the_check(
    owner, name, change, verdict, monkeypatch
):
    """The model has 7B parameters, and no short sequence would reach its limit or its window."""
    config = transformers.LlamaConfig(sliding_window=4096, swiglu_limit=100.0)
    monkeypatch.setattr(trial, "_verdicts", {})
    monkeypatch.setattr(owner, name, change)
    state = torch.get_rng_state()
    assert verdict in trial.obstacle(config)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.filterwarnings("ignore:You passed `quantization_config`")
@pytest.mark.parametrize(
    ("dtype", "skipped"),
    [(torch.float32, ["model.layers.1.mlp", "model.layers.2.mlp.up_proj"]), (torch.float16, [])],
)
def test_a_checkpoint_stored_quantised_is_sized_and_run_as_it_is(
    dtype, skipped, tmp_path, monkeypatch
):
    monkeypatch.setattr(loading, "device_and_dtype", lambda: (torch.device("cpu"), torch.float32))
    base = loading.load_base(save_quantised(SHARING["llama"](), tmp_path, dtype, skipped))
    tuned, step = wake(add_adapters(base, TrainSettings(dropout=0))).train(), examples()
    frozen = [p for p in base.parameters() if not p.requires_grad]
    states = [p.quant_state for p in frozen if hasattr(p, "quant_state")]
    weights = sum(p.nbytes for p in frozen) + sum(s.absmax.nbytes for s in states)
    sizes = shapes.measure(shapes.read_config(tmp_path), TrainSettings(), torch.float32)
    assert sizes.weights == pytest.approx(weights, rel=0.01)
    plain = plain_step(tuned, step)
    ours = our_step(tuned, Passes(tuned), step, grow(step, 1), 1)
    assert max(ours.distance(plain)) < 1e-4


def test_in_bfloat16_we_are_as_near_to_float32_as_the_plain_computation(tmp_path, monkeypatch):
    model, step = SHARING["llama"]().bfloat16(), examples()
    exact = plain_step(tuned_model(model, tmp_path, monkeypatch), step)
    tuned = tuned_model(model, tmp_path, monkeypatch, torch.bfloat16)
    plain = plain_step(tuned, step)
    ours = our_step(tuned, Passes(tuned), step, grow(step, 1), 0)
    assert ours.distance(exact)[1] < 1.5 * plain.distance(exact)[1]


def test_a_pass_without_gradients_leaves_later_gradients_alone(tmp_path, monkeypatch):
    tuned, step = tuned_model(SHARING["llama"](), tmp_path, monkeypatch, torch.bfloat16), examples()
    before = plain_step(tuned, step)
    with torch.no_grad():
        tuned.eval()(torch.tensor([step[0].ids]))
    assert plain_step(tuned.train(), step).distance(before) == (0, 0)


def test_a_checkpointed_layer_draws_the_same_dropout_again(tmp_path, monkeypatch):
    tuned, step = tuned_model(SHARING["llama"](), tmp_path, monkeypatch, dropout=0.3), examples()
    passes, found = Passes(tuned), []
    for seed, checkpointed in [(0, 0), (0, 2), (1, 0)]:
        torch.manual_seed(seed)
        found.append(our_step(tuned, passes, step, grow(step, 1), checkpointed))
    assert max(found[1].distance(found[0])) < 1e-6 < found[2].distance(found[0])[1]


def test_dropout_has_its_rate_and_autograds_gradients(tmp_path, monkeypatch):
    tuned = tuned_model(SHARING["llama"](), tmp_path, monkeypatch, dropout=0.25)
    layer = tuned.get_decoder().layers[0].mlp.up_proj
    projection, x = Projection(layer), torch.randn(500, 64, requires_grad=True)
    y, saved = projection.forward(x.detach())
    a, b = projection.weights
    expected = layer.base_layer(x) + (x * saved[1] / 0.75) @ a.T @ b.T * 2
    grad = torch.randn_like(y)
    assert saved[1].float().mean() == pytest.approx(0.75, abs=0.01)
    torch.testing.assert_close(
        (y, *projection.backward(grad, x, saved, True)),
        (expected, *torch.autograd.grad(expected, (x, a, b), grad)),
        rtol=1e-4,
        atol=1e-4,
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
def test_blocked_attention_is_masked_attention(dtype, tolerance):
    chance = random.Random(0)
    torch.manual_seed(0)
    for count in (1, 127, 128, 129, 300):
        length, share = count + chance.choice([0, 1, 140]), chance.choice([1, 3])
        sizes = (2 * share, count, 8), (2, length, 8), (2, length, 8)
        given = [torch.randn(size).to(dtype).requires_grad_() for size in sizes]
        exact = attention.masked_attention(*(each.float() for each in given), length, 0.3)
        grad, found = torch.randn_like(exact), blocked_attention(*given, 0.3).float()
        ours, theirs = ([out, *torch.autograd.grad(out, given, grad)] for out in (found, exact))
        for one, other in zip(ours, theirs, strict=True):
            assert (one - other).norm() <= tolerance * other.norm() + 1e-6


def test_banded_attention_is_masked_attention(monkeypatch):
    monkeypatch.setattr(attention, "_BAND_BLOCK", 64)
    chance, kernel = random.Random(0), attention.banded_attention
    for _ in range(40):
        count, past = chance.choice([1, 127, 128, 129, 300]), chance.choice([0, 1, 128, 200])
        window = min(chance.choice([1, 2, 30, 128, 129, 260, 999]), past + count)
        given = [torch.randn(4, count, 8), *torch.randn(2, 2, past + count, 8)]
        given = [tensor.clone().requires_grad_() for tensor in given]
        results = [way(*given, window, 0.5) for way in (kernel, attention.masked_attention)]
        grad = torch.randn_like(results[0])
        ours, plain = ((y, *torch.autograd.grad(y, given, grad)) for y in results)
        torch.testing.assert_close(ours, plain, rtol=1e-4, atol=1e-4)


def test_a_kernel_that_is_missing_or_wrong_is_not_chosen():
    def one_too_wide(query, key, value, window, scale):
        return attention.banded_attention(query, key, value, window + 1, scale)

    kernels = attention.banded_attention, attention.flash_attention, one_too_wide
    verdicts = [attention.agrees(k, torch.device("cpu"), torch.bfloat16, 64) for k in kernels]
    assert verdicts == [True, False, False]


@pytest.mark.parametrize("seed", range(30))
def test_the_trees_hold_every_target_once_after_its_own_context(seed):
    chance = random.Random(seed)
    rows = [chance.choices([1, 2], [5, 1], k=chance.randint(2, 12)) for _ in range(8)]
    step = [Example("task", at, ids, ids) for at, ids in enumerate(rows)]

    def targets(run, before):
        assert run.start == len(before) and run.ids
        for row, label, owner in run.targets:
            yield owner, [*before, *run.ids[: row + 1], label]
        for branch in run.branches:
            yield from targets(branch, before + run.ids)

    trees = grow(step, chance.choice([1, 4, 20, inf]))
    assert sorted(target for tree in trees for target in targets(tree, [])) == [
        (owner, ids[:end]) for owner, ids in enumerate(rows) for end in range(2, len(ids) + 1)
    ]
    distinct = {tuple(ids[:end]) for ids in rows for end in range(1, len(ids))}
    assert sum(tree.size for tree in grow(step, 1)) == len(distinct)
