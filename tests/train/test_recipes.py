import pytest

from fixloop import pipeline
from fixloop.config import TrainSettings, from_flags, load_recipe
from fixloop.config.reading import PACKAGED
from fixloop.errors import BadInput

MODELS = {
    "gemma-4-31b": "google/gemma-4-31B-it",
    "gemma-4-e4b": "google/gemma-4-E4B-it",
    "qwen2.5-coder-7b": "Qwen/Qwen2.5-Coder-7B-Instruct",
    "qwen2.5-coder-32b": "Qwen/Qwen2.5-Coder-32B-Instruct",
    "llama-3.1-8b": "meta-llama/Llama-3.1-8B-Instruct",
    "granite-4.0-350m": "ibm-granite/granite-4.0-350m",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_recipe_drops_no_long_trajectory_and_handicaps_no_baseline(name):
    recipe = load_recipe(name)
    assert recipe.model == recipe.generate.tokenizer == MODELS[name]
    on_cpu = name in ("smollm2", "granite-4.0-350m")
    longest = recipe.train.max_tokens if on_cpu else None
    assert (recipe.generation().max_tokens, recipe.train.too_long) == (longest, "split")
    assert recipe.eval.model_fields_set <= ({"turn_tokens"} if on_cpu else set())


def test_the_large_gemma_has_the_standard_qlora_settings():
    train = load_recipe("gemma-4-31b").train
    found = (train.rank, train.alpha, train.dropout, train.learning_rate, train.accumulate)
    assert found == (16, 32, 0.05, 2e-4, 8)


def test_a_flag_overrides_one_key_of_a_recipe():
    recipe = load_recipe("smollm2").train
    changed = from_flags(TrainSettings, recipe, rank=8, learning_rate=None)
    assert changed == recipe.model_copy(update={"rank": 8})


def test_an_unknown_key_suggests_the_right_one(tmp_path):
    text = (PACKAGED / "gemma-4-31b.toml").read_text().replace("learning_rate", "learn_rate")
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(BadInput, match=r"mine.toml: train.learn_rate: .* mean learning_rate\?"):
        load_recipe(str(tmp_path / "mine.toml"))


def test_run_refuses_a_recipe_with_no_tasks_before_it_writes_or_downloads(tmp_path):
    with pytest.raises(BadInput, match=r"\[train_tasks\]"):
        pipeline.run(load_recipe("gemma-4-31b"), tmp_path / "out")
    assert not (tmp_path / "out").exists()
