"""Changes to a recipe from the command line: `--set KEY=VALUE` and `--seat NAME=MODEL[@URL]`."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

from fixloop.config.eval import WITH_SECRETS
from fixloop.config.reading import validated
from fixloop.config.recipe import Recipe
from fixloop.errors import BadInput

_MODEL_KEYS = ("model", "adapter", "base_url", "calls", "style", "key_env", "tuned")


def changed(recipe: Recipe, swaps: Sequence[str] = (), keys: Sequence[str] = ()) -> Recipe:
    """Applies `--seat` and then `--set`, so that a key can give a new model an adapter."""
    if not (swaps or keys):
        return recipe
    fields = _fields(recipe)
    for swap in swaps:
        if not (found := re.fullmatch(r"([^=]+)=(.+?)(?:@(https?://.*))?", swap)):
            raise BadInput("Write --seat as NAME=MODEL, or as NAME=MODEL@URL for a served model.")
        policy = _policy_config(fields, found[1])
        if policy.get("tuned") and not found[3]:
            raise BadInput(
                f"{found[1]} uses the adapter that the recipe trains. To tune another model, "
                f"use --set model={found[2]}."
            )
        for key in _MODEL_KEYS:
            policy.pop(key, None)
        # Clear key_env, so that the old server's key is not sent to the new one.
        policy |= {"model": found[2]} | ({"base_url": found[3], "key_env": ""} if found[3] else {})
    for change in keys:
        _set(fields, change)
    return validated(Recipe, fields, "The recipe, with its changes")


def with_keys(recipe: Recipe, keys: Mapping[str, Any]) -> Recipe:
    """Replaces top-level keys. A table of settings keeps the keys that the new one omits."""
    fields = _fields(recipe)
    for key, value in keys.items():
        is_table = key in ("episode", "generate", "train", "eval") and isinstance(value, dict)
        fields[key] = fields.get(key, {}) | value if is_table else value
    return validated(Recipe, fields)


def _fields(recipe: Recipe) -> dict[str, Any]:
    """The keys that the recipe sets, and its policies even if they are the default ones."""
    recipe = recipe.model_copy(update={"policies": recipe.policies})
    return recipe.model_dump(exclude_unset=True, context=WITH_SECRETS)


def _policy_config(fields: dict[str, Any], name: str) -> dict[str, Any]:
    policies: dict[str, dict[str, Any]] = {policy["name"]: policy for policy in fields["policies"]}
    if name not in policies:
        raise BadInput(
            f"The recipe has no policy {name!r}. Its policies are {', '.join(policies)}."
        )
    return policies[name]


def _set(fields: dict[str, Any], change: str) -> None:
    path, equals, text = change.partition("=")
    *tables, key = path.strip().split(".")
    if not (equals and key):
        raise BadInput(f"Write --set as KEY=VALUE, such as eval.samples=4, not {change!r}.")
    table = fields
    if tables[:1] == ["policies"]:
        table, tables = _policy_config(fields, ".".join(tables[1:])), []
    for name in tables:
        if isinstance(table.get(name), list | tuple):
            raise BadInput(
                f"--set cannot reach {path}: {name} is a list. Set the whole list, or change a "
                "copy of the recipe."
            )
        if not isinstance(table.get(name), dict):
            table[name] = {}
        table = table[name]
    try:
        table[key] = tomllib.loads(f"value = {text}")["value"]
    except ValueError:  # A name needs no quotes.
        table[key] = text
