"""Loads a base model, in NF4 or as published, the same way for training and for evaluation."""

import ctypes
import gc
import logging
import math
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers
from safetensors import SafetensorError, safe_open

from fixloop.errors import BadInput, OutOfReach, out_of_memory
from fixloop.models.local.dequantising import fix_dequantising
from fixloop.models.local.gpu import refuse_unusable_gpu
from fixloop.models.local.linears import has_bfloat16
from fixloop.storage.store import MANIFEST, open_input

WEIGHTS_SHARE = 0.8
"""The share of GPU memory that weights may use. The rest is for KV caches and activations."""


def device_and_dtype() -> tuple[torch.device, torch.dtype]:
    """Picks the device and dtype.

    Half precision is used only where it is native: emulated, it is several times slower.
    """
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.device("cuda"), torch.bfloat16 if native else torch.float16
    refuse_unusable_gpu()
    return torch.device("cpu"), torch.bfloat16 if has_bfloat16() else torch.float32


def load_tokenizer(folder: Path) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return transformers.AutoTokenizer.from_pretrained(folder)
    except (OSError, ValueError) as error:
        raise BadInput(f"Cannot load the tokenizer in {folder}: {error}") from error


def import_bitsandbytes() -> Any:
    """Imports bitsandbytes without its download, on some CPUs, of a kernel that we turn off."""
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    kernels = sys.modules.get("kernels")
    sys.modules["kernels"] = None  # type: ignore[assignment]
    try:
        import bitsandbytes
    finally:
        del sys.modules["kernels"]
        if kernels:
            sys.modules["kernels"] = kernels
    fix_dequantising()
    return bitsandbytes


def load_base(folder: Path, *, quantized: bool = True, trains: bool = False) -> Any:
    """Loads a model. Unless it `trains`, a CPU gets published weights in float32, to decode."""
    bitsandbytes = import_bitsandbytes()  # Imported late: slow, and a tokenizer needs none.
    is_export = (folder / MANIFEST).is_file()
    if quantized and is_export and open_input(folder, "export").settings["base"] == "nf4":
        raise BadInput(
            f"{folder} is an export, and loading it in 4 bits would round the adapter away. "
            "Give its base as --model and the adapter as --adapter, or serve it."
        )
    # It is the default on an H100. It plans anew for each shape, and each sequence has its own.
    torch.backends.cuda.enable_cudnn_sdp(False)
    device, dtype = device_and_dtype()
    if device.type == "cpu" and not (quantized or trains):
        dtype = torch.float32
    quantization = transformers.BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
    )
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=dtype,
            quantization_config=quantization if quantized else None,
            device_map={"": device},
        )
    except Exception as error:
        if out_of_memory(error):
            on_gpu = device.type == "cuda"
            remedy = ", or --precision nf4" if on_gpu and not quantized else ""
            raise OutOfReach(
                f"The model does not fit the {'GPU' if on_gpu else 'memory'} in "
                f"{4 if quantized else 8 * dtype.itemsize} bits. Use a smaller one{remedy}."
            ) from error
        if isinstance(error, OSError | ValueError):
            raise BadInput(f"Cannot load the model in {folder}: {error}") from error
        raise
    if getattr(getattr(model, "hf_quantizer", None), "pre_quantized", False):
        _cast(model)
    for module in model.modules():
        if isinstance(module, bitsandbytes.nn.Linear4bit):
            # Otherwise one pass without gradients repacks the weights and corrupts later ones.
            module.support_avx512bf16_for_cpu = False
    if device.type == "cpu":
        for weight in model.parameters():
            if weight.is_floating_point():  # Copy it: a view would keep the whole file mapped.
                weight.data = weight.data.clone()
        _keep_freed_memory()
    return model


def fits_unquantised(folder: Path) -> bool:
    """Whether the model fits unquantised.

    It goes by the GPU's total memory, so that other running programs never affect a score.
    """
    device, dtype = device_and_dtype()
    if device.type == "cpu":  # It decodes in float32 at either precision, so NF4 saves nothing.
        return True
    return _parameters(folder) * dtype.itemsize <= WEIGHTS_SHARE * torch.cuda.mem_get_info()[1]


def _parameters(folder: Path) -> int:
    count = 0
    for path in folder.glob("*.safetensors"):
        with suppress(SafetensorError), safe_open(path, "pt") as file:  # Loading reports damage.
            shapes = (file.get_slice(name).get_shape() for name in file.offset_keys())
            count += sum(map(math.prod, shapes))
    return count


def require_memory(folder: Path) -> None:
    """Raises if RAM is too small to decode on a CPU, where the process would be killed silently."""
    if device_and_dtype()[0].type == "cuda":
        return
    needed = _parameters(folder) * torch.float32.itemsize
    if needed > (free := psutil.virtual_memory().available):
        raise OutOfReach(
            f"With no GPU, the model takes {needed / 2**30:.1f} GiB in float32, and "
            f"{free / 2**30:.1f} GiB are free. Serve a quantised export, and use --base-url."
        )


def free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def _cast(base: Any) -> None:
    """Casts a base to the requested dtype, which loading a pre-quantised checkpoint ignores."""
    for name, weight in base.named_parameters():
        exact = any(part in name for part in base._keep_in_fp32_modules or ())
        if hasattr(weight, "quant_state"):
            weight.quant_state.dtype = base.config.dtype  # What it is dequantised to.
        elif weight.is_floating_point() and not exact:
            weight.data = weight.data.to(base.config.dtype)


def _keep_freed_memory() -> None:
    """Makes glibc reuse freed memory.

    By default it unmaps each large tensor, and the next one faults every page in again.
    """
    trim_threshold, mmap_threshold = -1, -3
    with suppress(AttributeError):  # The C library is not glibc.
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 * 2**20)
