"""A base model's quantisation: fixloop's default, unless its checkpoint is stored quantised."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fixloop.errors import BadInput

UNQUANTISED = "unquantised"


class Quantisation(NamedTuple):
    kind: str = "NF4"
    double: bool = True
    skipped: tuple[str, ...] = ()
    """Patterns of the modules that are left unquantised."""

    @property
    def bytes_a_weight(self) -> float:
        if self.kind == "int8":
            return 1
        # Each block of 64 has a scale: a float, or else a byte, with a float for each 256 blocks.
        return 1 / 2 + (1 + 4 / 256 if self.double else 4) / 64

    def describe(self) -> str:
        if self.kind == UNQUANTISED:
            return self.kind
        text = self.kind
        if self.kind != "int8":
            text += f", {'with' if self.double else 'without'} double quantisation"
        if self.skipped:
            text += f", except for {', '.join(f'`{name}`' for name in self.skipped)}"
        return text


def quantisation(stored: Mapping[str, Any] | None, precision: str = "nf4") -> Quantisation:
    """Reads `stored`, a configuration's `quantization_config`, with transformers' defaults."""
    if not stored:
        return Quantisation() if precision == "nf4" else Quantisation(UNQUANTISED, False)
    if precision != "nf4":
        raise BadInput("The model is stored quantised, so --precision full is not possible.")
    skipped = tuple(stored.get("llm_int8_skip_modules") or ())
    if stored.get("load_in_8bit"):
        return Quantisation("int8", False, skipped)
    if not stored.get("load_in_4bit"):
        raise BadInput(
            f"The model is stored quantised with {stored.get('quant_method')}, which cannot be "
            "trained on. Use its full-precision weights, or a bitsandbytes checkpoint."
        )
    kind = stored.get("bnb_4bit_quant_type", "fp4").upper()
    return Quantisation(kind, stored.get("bnb_4bit_use_double_quant", False), skipped)
