"""An NVIDIA card that torch cannot use. `nvidia-smi` and the PCI bus are stand-ins."""

import pytest

from fixloop import doctor
from fixloop.errors import MachineFault
from fixloop.models.local import gpu, loading
from support.projects import write

pytestmark = pytest.mark.model


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def make(smi, vendor="0x8086", kind="0x030000", visible=None):
        files = {"nvidia-smi": f"#!/bin/sh\n{smi}\n", "0/vendor": f"{vendor}\n", "0/class": kind}
        (write(tmp_path, files) / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setattr(gpu, "PCI_DEVICES", tmp_path)
        monkeypatch.setattr("torch.cuda.is_available", lambda: False)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    return make


@pytest.mark.parametrize(
    ("found", "cuda", "remedy"),
    [
        ({"smi": "echo H100"}, None, "H100.* Install a CUDA build"),
        ({"smi": "echo H100"}, "13.0", "needs a driver for CUDA 13.0"),
        ({"smi": "echo H100", "visible": "3"}, "13.0", "CUDA_VISIBLE_DEVICES=3 names a card"),
        ({"smi": "exit 9", "vendor": "0x10de"}, "13.0", "no driver that answers"),
    ],
)
def test_an_unusable_card_is_refused_and_fails_doctor(machine, monkeypatch, found, cuda, remedy):
    machine(**found)
    monkeypatch.setattr("torch.version.cuda", cuda)
    with pytest.raises(MachineFault, match=remedy) as refusal:
        loading.device_and_dtype()
    diagnosis = doctor.Diagnosis(sandbox="bubblewrap", checks=(doctor._gpu(),))
    assert diagnosis.exit_code == 1 and str(refusal.value) in diagnosis.describe()


@pytest.mark.parametrize(
    "found",
    [
        {"smi": "echo H100", "visible": ""},
        {"smi": "exit 9"},
        {"smi": "exit 9", "vendor": "0x10de", "kind": "0x020000"},
    ],
    ids=["chosen", "no card", "a network card"],
)
def test_the_cpu_is_used_if_it_was_chosen_or_there_is_no_card(machine, found):
    machine(**found)
    assert loading.device_and_dtype()[0].type == "cpu"
    check = doctor._gpu()
    assert not check.ok and not check.required


@pytest.mark.parametrize(
    ("smi", "usable", "replaced"),
    [("echo H100", False, True), ("echo H100", True, False), ("exit 9", False, False)],
)
def test_setup_replaces_torch_only_if_it_cannot_use_a_working_driver(
    machine, monkeypatch, tmp_path, smi, usable, replaced
):
    machine(smi, vendor="0x10de")
    (write(tmp_path, {"uv": '#!/bin/sh\necho "$@" >"$0.asked"\n'}) / "uv").chmod(0o755)
    monkeypatch.setattr(gpu, "find_uv_bin", lambda: str(tmp_path / "uv"))
    monkeypatch.setattr("torch.cuda.is_available", lambda: usable)
    gpu.fit_torch_to_driver()
    assert (asked := tmp_path / "uv.asked").exists() == replaced
    if replaced:
        assert "--torch-backend=auto" in asked.read_text()
        assert asked.read_text().strip() in doctor._gpu().detail


def test_a_card_that_torch_can_use_passes_doctor(machine, monkeypatch):
    machine("echo H100")
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    assert doctor._gpu() == doctor.Check(name="GPU", ok=True, detail="H100", required=False)
