"""The commands that ship an adapter."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fixloop.cli.flags import AsJson, Output
from fixloop.cli.output import emit

app = typer.Typer()


@app.command()
def export(
    adapter: Annotated[Path, Argument(help="A folder that `train` wrote.")],
    output: Output,
    gguf: Annotated[
        str | None,
        Option(help="Also write this type of GGUF: q8_0, f16, bf16, f32, q6_k, q5_k_m or q4_k_m."),
    ] = None,
    base: Annotated[
        str | None,
        Option(help="Merge into the weights as trained on (nf4, the default), or the original."),
    ] = None,
    dtype: Annotated[
        str | None, Option(help="bfloat16, float16 or float32, if not the base's type.")
    ] = None,
    model: Annotated[str | None, Option(help="The adapter's base, if it has moved.")] = None,
    llama_cpp: Annotated[
        Path | None, Option(help="A checkout of llama.cpp, in place of the one downloaded.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Merge an adapter into full-precision weights, and write GGUF for llama.cpp and Ollama."""
    from fixloop.config import from_flags
    from fixloop.train.export import ExportSettings, export

    settings = from_flags(ExportSettings, gguf=gguf and gguf.lower(), base=base, dtype=dtype)
    result = export(adapter, output, settings, model, llama_cpp)
    text = f"{result.describe()}\nExport: {output}. Its README.md says how to serve and score it."
    emit(as_json, result.model_dump(), text)
