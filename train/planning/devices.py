"""A training device's memory and costs, and a process's peak memory use."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from fixloop.models.local.loading import device_and_dtype, free_memory

GIB = 2**30
# What CUDA takes for itself: the context, and the libraries' kernels and workspaces.
_CUDA_CONTEXT = GIB
# Measured on a CPU: code that is paged in later, and the kernels that oneDNN compiles and keeps
# for each new shape of a bfloat16 product.
_LIBRARIES, _CACHE_A_SEQUENCE, _CACHE_FULL = 150 * 2**20, 40 * 2**20, 300 * 2**20


@dataclass(frozen=True)
class Device:
    name: str
    cuda: bool
    dtype: torch.dtype
    memory: int
    """Bytes that this process may use in all."""
    runtime: int
    """The part of `memory` that the runtime takes, outside tensors."""

    @property
    def pass_tokens(self) -> int:
        """What one more pass through the model costs, in tokens: launches and dequantising."""
        return 384 if self.cuda else 48

    @property
    def fragments(self) -> float:
        """Allocator fragmentation: unusable freed blocks, as a share of a step's activations.

        Measured for glibc 2.36, where an aligned block does not fit the hole left by one of its
        size.
        """
        return 0.15 if self.cuda else 0.6

    def describe(self) -> str:
        return f"{self.name}, {str(self.dtype).removeprefix('torch.')}"


def card(gibibytes: float) -> Device:
    """Describes a GPU of this size, which need not be on this machine."""
    memory = int(gibibytes * GIB)
    return Device(f"a {gibibytes:g} GiB GPU", True, torch.bfloat16, memory, _CUDA_CONTEXT)


def detect(gibibytes: float | None = None, sequences: int | None = None) -> Device:
    """Describes this process's device, for a run of `sequences`.

    Call it before loading the model.
    """
    device, dtype = device_and_dtype()
    if device.type == "cuda":
        free_memory()  # Or a model that this process has finished with would count as in use.
        free, total = torch.cuda.mem_get_info()
        name, runtime = torch.cuda.get_device_name(), _CUDA_CONTEXT
        memory = min(free + _CUDA_CONTEXT // 2, total)
    else:
        name, runtime = "cpu", psutil.Process().memory_info().rss
        processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        memory = min(psutil.virtual_memory().available + runtime, _container_limit()) // processes
        if dtype == torch.bfloat16:
            runtime += min(_CACHE_A_SEQUENCE * sequences, _CACHE_FULL) if sequences else _CACHE_FULL
        runtime += _LIBRARIES
    memory = int(gibibytes * GIB) if gibibytes else memory
    return Device(name, device.type == "cuda", dtype, memory, runtime)


def _container_limit() -> int:
    for file in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            return int(Path("/sys/fs/cgroup", file).read_text())
    return 2**63


def peak_memory() -> int:
    """Peak memory in bytes: of tensors on a GPU, and of the whole process on a CPU."""
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    # Not getrusage's, which starts from the parent's peak.
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
