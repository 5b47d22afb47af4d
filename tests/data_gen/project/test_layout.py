"""What is guessed from a project's files alone."""

import pytest

from fixloop.config import Overrides, from_flags
from fixloop.data_gen.project import layout
from fixloop.data_gen.project.layout import guess
from fixloop.data_gen.project.metadata import licence_of
from fixloop.data_gen.project.requirements import read_pins
from fixloop.errors import BadInput
from support.calc import tree_of

PROJECT = '[project]\nname = "lib"\n'
EXTRAS = PROJECT + "[project.optional-dependencies]\n"


def guessed(files, **overrides):
    return guess(tree_of(files), "folder", Overrides(**overrides))


@pytest.mark.parametrize(
    ("files", "running", "testing"),
    [
        ({"pyproject.toml": PROJECT + 'dependencies = ["a>=1"]'}, "a>=1", ""),
        ({"pyproject.toml": EXTRAS + 'test = ["a", "ruff"]\ndocs = ["b"]'}, "", "a"),
        ({"pyproject.toml": EXTRAS + 'Tests = ["lib[x]"]\nx = ["a", "lib[tests]"]'}, "", "a"),
        ({"pyproject.toml": EXTRAS + 'dev = ["pytest-mock", "jupyter"]'}, "", "pytest-mock"),
        (
            {"pyproject.toml": '[dependency-groups]\ntest = [{include-group = "x"}]\nx = ["a"]'},
            "",
            "a",
        ),
        ({"pyproject.toml": '[tool.hatch.envs.test]\ndependencies = ["a"]'}, "", "a"),
        (
            {
                "pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.8"\na = "^0.2.1"\n'
                'b = {version = "1", optional = true}\n'
                '[tool.poetry.group.test.dependencies]\nc = "~1.2"'
            },
            "a<0.3,>=0.2.1",
            "c<1.3,>=1.2",
        ),
        (
            {"setup.cfg": "[options]\ninstall_requires =\n a\n[options.extras_require]\ntest = b"},
            "a",
            "b",
        ),
        (
            {"setup.py": "X = ['a']\nsetup(install_requires=X + ['b'], tests_require=['c'])"},
            "a b",
            "c",
        ),
        ({"PKG-INFO": "Requires-Dist: a\nRequires-Dist: b; extra == 'test'\n"}, "a", "b"),
        (
            {"tox.ini": "[testenv]\ndeps =\n a\n py27: b\n -r{toxinidir}/x.txt", "x.txt": "c"},
            "",
            "a c",
        ),
        ({"tox.ini": "[testenv]\nextras = x", "pyproject.toml": EXTRAS + 'x = ["a"]'}, "", "a"),
        (
            {
                "requirements/tests.txt": "-r base.txt\n-e .\na==1 \\\n  --hash=sha256:0  # why",
                "requirements/base.txt": "-r tests.txt\nb",
                "requirements/docs.txt": "c",
            },
            "",
            "a==1 b",
        ),
        ({"requirements.txt": "a\r\nb\r\n".encode("utf-16")}, "", "a b"),
        ({".pytest.ini": "[pytest]\naddopts = --cov=lib\n -n 2"}, "", "pytest-cov pytest-xdist"),
        ({"pyproject.toml": '[tool.pytest]\nasyncio_mode = "auto"'}, "", "pytest-asyncio"),
        ({"tox.ini": "[pytest]\nrequired_plugins = a>1"}, "", "a>1"),
    ],
)
def test_dependencies(files, running, testing):
    found = guessed(files)
    assert (found.draft.requirements, found.testing) == ((*running.split(),), (*testing.split(),))


@pytest.mark.parametrize(
    ("files", "paths"),
    [
        ({"lib.py": ""}, "."),
        ({"src/lib.py": ""}, "src ."),
        ({"src/__init__.py": ""}, "."),
        ({"py/lib.py": "", "setup.py": "setup(package_dir={'': 'py'})"}, "py ."),
        ({"py/lib.py": "", "setup.cfg": "[options]\npackage_dir =\n = py"}, "py ."),
        (
            {"py/a.py": "", "pyproject.toml": '[tool.setuptools.packages.find]\nwhere=["py"]'},
            "py .",
        ),
        ({"a/x.py": "", "pytest.ini": "[pytest]\npythonpath = ./a/ ../b"}, "a ."),
    ],
)
def test_import_paths(files, paths):
    assert guessed(files).draft.import_paths == (*paths.split(),)


@pytest.mark.parametrize(
    ("requires", "files", "overrides", "python"),
    [
        ("", {}, {}, "3.11"),
        (">=3.12", {}, {}, "3.13"),
        (">=3.6,<3.11", {}, {}, "3.9"),
        (">=3.14", {}, {}, "3.14"),
        ("", {".python-version": "3.13.1"}, {}, "3.13"),
        ("", {".python-version": "3.10"}, {}, "3.11"),
        ("", {}, {"before": "2021-03-01"}, "3.9"),
        (">=3.12", {}, {"python": "3.8"}, "3.8"),
    ],
)
def test_an_installed_python_comes_first(monkeypatch, requires, files, overrides, python):
    monkeypatch.setattr(layout, "installed", lambda: ["3.11", "3.8", "3.9", "3.13"])
    monkeypatch.setattr(layout, "PYTHON", "3.11")
    files = files | {"pyproject.toml": PROJECT + f'requires-python = "{requires}"'}
    assert guessed(files, **overrides).draft.python == python


def test_each_override_replaces_its_guess(monkeypatch):
    monkeypatch.setattr(layout, "resolve", lambda wanted, *_: (tuple(wanted), ()))
    files = {"pyproject.toml": EXTRAS + 'test = ["a<2", "b"]\nx = ["c"]', "py/lib.py": ""}
    assert guessed(files, requirements=["A==3"], without=["b"]).lock().requirements == ("A==3",)
    assert guessed(files, extras=["x"]).lock().requirements == ("c",)
    assert guessed(files, pins=["d==1"]).lock().requirements == ("d==1",)
    lock = guessed(files, import_paths=["./py/"], pytest_args=["-s"], project_version="2").lock()
    assert (lock.import_paths, lock.pytest_args, lock.version) == (("py",), ("-s",), "2")


@pytest.mark.parametrize(
    ("files", "overrides", "message"),
    [
        ({"pyproject.toml": "["}, {}, "pyproject.toml is not valid TOML"),
        ({"pyproject.toml": "project = 1"}, {}, "wrong type"),
        ({"setup.cfg": "x"}, {}, "setup.cfg cannot be read"),
        ({"pyproject.toml": EXTRAS + 'x = ["a"]'}, {"extras": ["y"]}, "no extra or group 'y'.*: x"),
        ({}, {"import_paths": ["py"]}, "no such folder"),
        ({}, {"import_paths": ["../py"]}, "not a path from"),
        ({}, {"requirements": ["a b"]}, "not a requirement"),
        ({}, {"before": "May"}, "not a day"),
        ({}, {"python": "three"}, "Write it like 3.9"),
    ],
)
def test_bad_input_is_explained(files, overrides, message):
    with pytest.raises(BadInput, match=message):
        guess(tree_of(files), "folder", from_flags(Overrides, **overrides))


def test_a_file_of_pins_names_the_line_that_cannot_be_used(tmp_path):
    (tmp_path / "pins").write_text("# frozen\na==1\n")
    assert read_pins(tmp_path / "pins") == ["a==1"]
    (tmp_path / "pins").write_text("a==1\n-e .\n")
    with pytest.raises(BadInput, match="line 2"):
        read_pins(tmp_path / "pins")


@pytest.mark.parametrize(
    ("files", "licence"),
    [
        ({"pyproject.toml": PROJECT + 'license = "MIT OR Apache-2.0"'}, "MIT OR Apache-2.0"),
        ({"LICENSE.txt": "Permission is hereby granted,\nfree of charge"}, "MIT"),
        ({"PKG-INFO": "License: UNKNOWN\nClassifier: License :: Public Domain\n"}, "Public Domain"),
        ({}, None),
    ],
)
def test_licence(files, licence):
    assert licence_of(tree_of(files)) == licence
