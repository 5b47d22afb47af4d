"""The `tasks mutate` command."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fixloop.cli.flags import AsJson, Output
from fixloop.cli.overrides import with_overrides
from fixloop.cli.tasks import show_tasks
from fixloop.errors import BadInput

if TYPE_CHECKING:
    from fixloop.config import Overrides

app = typer.Typer()


@app.command()
@with_overrides
def mutate(
    sources: Annotated[
        list[str], Argument(help="Each a folder, a git URL, pypi:NAME==VERSION or sample:NAME.")
    ],
    output: Output,
    count: Annotated[int, Option(help="Tasks to make, over all sources.")] = 100,
    seed: int = 0,
    classes: Annotated[
        list[str] | None, Option("--class", help="A bug class to inject. Default: the mix's.")
    ] = None,
    mix: Annotated[
        str | None, Option(help="hard (default), or easy: one-line bugs, in a function named.")
    ] = None,
    symptom_only: Annotated[
        bool, Option("--symptom-only", help="Keep only issues that do not name the faulty code.")
    ] = False,
    two_bug_share: Annotated[
        float | None, Option(help="The share of tasks, from 0 to 1, that combine two bugs.")
    ] = None,
    split: Annotated[
        str | None, Option(help="Use only the train, validation or test share of the functions.")
    ] = None,
    beyond_issue: Annotated[
        bool, Option("--beyond-issue", help="Keep only tasks that special-casing cannot pass.")
    ] = False,
    forms: Annotated[
        list[str] | None, Option("--form", help="A form of issue to write. Default: all six.")
    ] = None,
    rewrite: Annotated[str | None, Option(help="A model that rewrites the issues.")] = None,
    bug_model: Annotated[str | None, Option(help="A model that writes bugs.")] = None,
    base_url: Annotated[str | None, Option(help="The server that has those models.")] = None,
    key_env: Annotated[str | None, Option(help="The variable with the server's key.")] = None,
    *,
    overrides: "Overrides",
    as_json: AsJson = False,
) -> None:
    """Inject bugs into pytest projects, and keep those that make valid tasks."""
    from fixloop.config import MutateSettings, from_flags
    from fixloop.config.eval import ModelChoice
    from fixloop.data_gen.injection.mutate import mutate

    if (base_url or key_env) and not (rewrite or bug_model):
        raise BadInput(
            "--base-url and --key-env are for a model. Name it with --rewrite or --bug-model."
        )
    rewriter, writer = (
        from_flags(ModelChoice, model=name, base_url=base_url, key_env=key_env) if name else None
        for name in (rewrite, bug_model)
    )
    settings = from_flags(
        MutateSettings,
        sources=sources,
        count=count,
        seed=seed,
        classes=classes or None,
        two_bug_share=two_bug_share,
        split=split,
        beyond_issue=beyond_issue,
        forms=forms or None,
        rewrite=rewriter,
        bug_model=writer,
        mix=mix,
        symptom_only=symptom_only,
        **overrides.model_dump(),
    )
    show_tasks(mutate(settings, output), output, as_json)
