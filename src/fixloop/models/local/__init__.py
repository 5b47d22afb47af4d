"""Local inference with torch. Importing a module of this package may import torch."""

import logging
import os

# On a CPU, oneDNN and torch each keep the kernels of the last 1,024 shapes, and every training step
# brings new ones. So many fragment the heap, until `malloc` takes a quarter of a step's time.
# Both limits are read once, at the first product.
for _limit in "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY":
    os.environ.setdefault(_limit, "192")

# On import, bitsandbytes warns that it lacks a CPU kernel which `loading.load_base` turns off.
logging.getLogger("bitsandbytes.backends.cpu.ops").addFilter(
    lambda record: "gemm_4bit_forward" not in str(record.msg)
)
