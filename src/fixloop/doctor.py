"""`doctor`: what this machine can do, and how to fix what it cannot."""

import os
import shutil
import sys
from pathlib import Path

from fixloop.errors import MachineFault
from fixloop.models.local import gpu
from fixloop.runtime import services
from fixloop.sandbox import Bubblewrap
from fixloop.sandbox.choice import KINDS, VARIABLE, fault, kinds_for
from fixloop.sandbox.conformance import try_guards
from fixloop.storage.cache import cache_folder
from fixloop.storage.store import Record

LEAST_FREE_GIB = 2

_SHARED = "Move that folder, or point $TMPDIR, out of /usr and of this Python's own folders."
_REMEDIES = {
    "answer key": _SHARED,
    "home folder": "Use a Python that is not installed directly in the home folder.",
    "links and FIFOs": _SHARED,
    "process flood": "The process limit needs Linux 5.14 or later. Upgrade the kernel.",
    "memory flood": "Mount /proc without `hidepid`, so that a job's memory can be summed.",
}
_OTHER = "Do not use this kind here: choose the other with --sandbox, and report the fault."
_BARE = "There is no sandbox. Drop `--sandbox none`, and unset $FIXLOOP_SANDBOX."


class Check(Record):
    name: str
    ok: bool
    detail: str = ""
    """What was found and, if that is wrong, how to fix it."""
    required: bool = True


class Diagnosis(Record):
    sandbox: str | None
    """The kind of sandbox that commands will use, or None if they will refuse to run."""
    checks: tuple[Check, ...]

    @property
    def exit_code(self) -> int:
        return 3 if not self.sandbox else int(any(c.required and not c.ok for c in self.checks))

    def describe(self) -> str:
        marks = ["ok" if c.ok else "FAIL" if c.required else "note" for c in self.checks]
        lines = [
            f"{mark:5}{check.name:20}{check.detail}".rstrip().replace("\n", "\n" + " " * 25)
            for mark, check in zip(marks, self.checks, strict=True)
        ]
        return "\n".join([*lines, f"Sandbox: {self.sandbox or 'neither kind can run here'}."])


def diagnose() -> Diagnosis:
    """Chooses a sandbox, tests each of its guards, and checks git, servers, GPU and disk."""
    faults, chosen = {}, None
    for kind in kinds_for(os.environ.get(VARIABLE)):
        if not (cause := fault(kind)):
            chosen = kind
            break
        faults[kind] = cause
    checks = [Check(name=k, ok=False, detail=why, required=not chosen) for k, why in faults.items()]
    if chosen:
        version = f"python{sys.version_info.major}.{sys.version_info.minor}"
        python = Path(sys.base_prefix, "bin", version).resolve()
        for name, held in try_guards(KINDS[chosen](), python):
            remedy = _BARE if chosen == "none" else _REMEDIES.get(name, _OTHER)
            checks.append(Check(name=name, ok=held, detail="" if held else remedy))
    servers = [_service(name, chosen) for name in services.SERVICES]
    return Diagnosis(sandbox=chosen, checks=(*checks, _git(), *servers, _gpu(), _disk()))


def _git() -> Check:
    found = shutil.which("git")
    remedy = "Project folders, mining and `audit` need it: `sudo apt-get install git`."
    return Check(name="git", ok=bool(found), detail=found or remedy, required=False)


def _service(name: str, sandbox: str | None) -> Check:
    try:
        found = services.find(name)
    except MachineFault as missing:
        return Check(name=name, ok=False, detail=f"For --service: {missing}", required=False)
    ok = sandbox == Bubblewrap.kind
    detail = f"{found.release} in {found.folder}.{'' if ok else ' --service needs bubblewrap.'}"
    return Check(name=name, ok=ok, detail=detail, required=False)


def _gpu() -> Check:
    if not (cards := "; ".join(gpu.cards())):
        detail = "There is no NVIDIA GPU, so models run on the CPU."
    elif gpu.cpu_was_chosen():
        detail = f"{cards}. CUDA_VISIBLE_DEVICES hides it, so models run on the CPU."
    else:
        try:
            gpu.refuse_unusable_gpu()
        except MachineFault as refusal:
            return Check(name="GPU", ok=False, detail=str(refusal))
        except ImportError as error:
            detail = f"{cards}. A local model needs torch, which cannot be imported: {error}."
        else:
            return Check(name="GPU", ok=True, detail=cards, required=False)
    return Check(name="GPU", ok=False, detail=detail, required=False)


def _disk() -> Check:
    cache = cache_folder()
    nearest = next(folder for folder in [cache, *cache.parents] if folder.exists())
    free = shutil.disk_usage(nearest).free / 2**30
    ok = free >= LEAST_FREE_GIB and nearest.is_dir() and os.access(nearest, os.W_OK)
    remedy = " Run `fixloop cache prune`, or set FIXLOOP_CACHE to a writable folder with space."
    detail = f"{free:.1f} GiB free for {cache}.{'' if ok else remedy}"
    return Check(name="disk", ok=ok, detail=detail)
