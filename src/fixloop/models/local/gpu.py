"""Finds this machine's NVIDIA cards, and whether torch can use them."""

import os
import shlex
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from uv import find_uv_bin

from fixloop.console.progress import say
from fixloop.errors import MachineFault

PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY = "0x10de", "0x03"


def cards() -> list[str]:
    """Lists the GPUs by their driver names, or from the PCI bus if the driver does not answer."""
    return _drivers_cards() or [
        f"at PCI {vendor.parent.name}, with no driver that answers `nvidia-smi`"
        for vendor in sorted(PCI_DEVICES.glob("*/vendor"))
        if vendor.read_text().strip() == _NVIDIA
        and vendor.with_name("class").read_text().startswith(_DISPLAY)
    ]


def _drivers_cards() -> list[str]:
    with suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader"]
        listed = subprocess.check_output(query, text=True, timeout=20, stderr=subprocess.DEVNULL)
        return listed.strip().splitlines()
    return []


def cpu_was_chosen() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def fit_torch_to_driver() -> None:
    """For `scripts/setup.sh`: replaces a torch that cannot use the NVIDIA driver."""
    if not _drivers_cards():  # With no driver, uv would choose a build without CUDA.
        return
    try:
        refuse_unusable_gpu()
    except MachineFault:
        say("setup: installing the torch build that fits this NVIDIA driver")
        if subprocess.run(_install_command()).returncode:
            say("setup: that failed. `fixloop doctor` says what to do.")


def _install_command() -> list[str]:
    """The command that replaces torch with the same release, built for this machine's driver."""
    release = version("torch").partition("+")[0]
    install = [find_uv_bin(), "pip", "install", "--python", sys.executable]
    return [*install, "--torch-backend=auto", "--reinstall-package=torch", f"torch=={release}"]


def refuse_unusable_gpu() -> None:
    """Raises if there is a GPU that torch cannot use.

    Torch would fall back to the CPU, where an hour's work takes weeks.
    """
    if cpu_was_chosen() or not (found := cards()):
        return
    import torch

    if torch.cuda.is_available():
        return
    command = shlex.join(_install_command())
    if not torch.version.cuda:
        remedy = f"It is a build without CUDA. Install a CUDA build: `{command}`."
    elif visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        remedy = (
            f"Check that CUDA_VISIBLE_DEVICES={visible} names a card, and that `nvidia-smi` "
            f"shows CUDA {torch.version.cuda} or later."
        )
    else:
        remedy = (
            f"It needs a driver for CUDA {torch.version.cuda}. Install one, or install the torch "
            f"build that fits your driver: `{command}`. A container must be given the card."
        )
    raise MachineFault(
        f"This machine has an NVIDIA card ({found[0]}), and torch {torch.__version__} cannot use "
        f"it. {remedy} To use the CPU on purpose, set CUDA_VISIBLE_DEVICES to nothing."
    )
