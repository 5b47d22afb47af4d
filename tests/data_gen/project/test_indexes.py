"""Packages come from a project's lockfile and indexes, and never from a stranger with the name."""

import base64
import functools
import hashlib
import http.server
import os
import threading
import zipfile

import pytest

from fixloop.config import Overrides
from fixloop.data_gen.project.layout import guess
from fixloop.errors import BadInput
from fixloop.runtime.environment import build
from fixloop.source.pypi import has_own_files
from support.calc import tree_of
from support.projects import write
from support.repositories import commit

PASSWORD = "b0a7c1e95d"
# No index here has pytest, and a project of that name does not need it.
PROJECT = '[project]\nname = "pytest"\ndependencies = ["lib"]\n'
POETRY = '[tool.poetry]\nname = "pytest"\n[tool.poetry.dependencies]\n'
RELEASES = {
    "public": {"lib": ["1.0", "2.0", "9.0"], "dep": ["1.0", "9.0"]},
    "private": {"lib": ["1.0"], "dep": ["1.0"]},
}


class Indexes(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        wanted = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
        if "private" not in self.path or self.headers["Authorization"] == wanted:
            return super().send_head()
        return self.send_error(401)

    def log_message(self, *arguments):
        pass


def publish(folder, name, version):
    """Adds a wheel whose module says which index it is from, and returns its link."""
    path = folder / name / f"{name}-{version}-py3-none-any.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    with zipfile.ZipFile(path, "w") as wheel:
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{name}.py", folder.name)
        wheel.writestr(f"{info}/METADATA", about + "Requires-Dist: dep\n" * (name == "lib"))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    return f'<a href="/{folder.name}/{name}/{path.name}#sha256={sha256}">{path.name}</a>'


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    root = tmp_path_factory.mktemp("indexes")
    for index, packages in RELEASES.items():
        for name, versions in packages.items():
            links = [publish(root / index, name, version) for version in versions]
            write(root, {f"{index}/{name}/index.html": "\n".join(links)})
            write(root, {f"copy/{name}/index.html": links[0]} if index == "public" else {})
    handler = functools.partial(Indexes, directory=root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def settings(host, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    pip = f"[install]\nindex-url = http://{host}/public\n"
    write(tmp_path, {"pip.conf": pip, "netrc": f"machine 127.0.0.1 login me password {PASSWORD}"})
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("FIXLOOP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path.parent / "uv"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    build.cache_clear()
    yield
    build.cache_clear()
    has_own_files.cache_clear()


def guessed(files, host="", **overrides):
    files = {path: text.replace("HOST", host) for path, text in files.items()}
    return guess(tree_of({"pyproject.toml": PROJECT} | files), "app", Overrides(**overrides))


def installed(lock):
    folder = build(lock).folder
    return {path.stem: path.read_text() for path in folder.glob("lib/*/site-packages/[ld]*.py")}


def locked(*entries):
    return "".join(
        f'[[package]]\nname = "{n}"\nversion = "{v}"\n{more}\n' for n, v, more in entries
    )


OLD, NEW = "python_full_version < '3.8'", "python_full_version >= '3.8'"
WHEEL = (
    'wheels = [{{url = "https://x.invalid/{}-1.0-py3-none-any.whl", hashes = {{sha256 = "0"}}}}]'
)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (
            "uv.lock",
            locked(
                ("dep", "1.0", 'source = {registry = "https://pypi.org/simple"}'),
                ("lib", "2.0", f'resolution-markers = ["{OLD}"]'),
                ("lib", "1.0", f'resolution-markers = ["{NEW}"]'),
                ("unused", "1.0", ""),
            ),
        ),
        (
            "poetry.lock",
            locked(
                ("dep", "1.0", ""),
                ("lib", "2.0", f'markers = "{OLD}"'),
                ("lib", "1.0", f'markers = {{main = "{NEW}"}}'),
            ),
        ),
        ("pdm.lock", locked(("dep", "1.0", ""), ("lib", "1.0", 'groups = ["default"]'))),
        (
            "pylock.toml",
            'lock-version = "1.0"\ncreated-by = "pip"\n'
            + locked(*((n, "1.0", WHEEL.format(n)) for n in ("dep", "lib"))).replace("ge]", "ges]"),
        ),
    ],
    ids=lambda value: value.partition("\n")[0][:12],
)
def test_a_lockfile_gives_the_versions(path, text):
    found = guessed({path: text})
    lock = found.lock()
    assert (lock.requirements, found.departures(lock)) == (("dep==1.0", "lib==1.0"), [])


def test_a_stale_lockfile_holds_where_it_can_and_the_rest_is_named():
    files = {"uv.lock": locked(("dep", "1.0", ""), ("lib", "1.0", ""))}
    found = guessed(files | {"pyproject.toml": PROJECT.replace('"lib"', '"lib>1"')})
    lock = found.lock()
    assert (lock.requirements, found.departures(lock)) == (("dep==1.0", "lib==9.0"), ["lib==9.0"])


@pytest.mark.parametrize(
    "text", ["<<<<<<< HEAD", '[[package]]\nname = "a"', locked(("a", "x", ""))]
)
def test_a_damaged_lockfile_is_named_unless_pins_replace_it(text):
    with pytest.raises(BadInput, match=r"uv\.lock is damaged"):
        guessed({"uv.lock": text})
    assert not guessed({"uv.lock": text}, pins=["lib"]).needs.lockfile.path


URL = 'url = "http://HOST/private"\n'
BOTH, LIB = {"lib": "private", "dep": "private"}, {"lib": "private", "dep": "public"}


@pytest.mark.parametrize(
    ("files", "variables", "origins"),
    [
        ({}, {"PIP_EXTRA_INDEX_URL": f"http://me:{PASSWORD}@HOST/private"}, BOTH),
        ({}, {"PIP_INDEX_URL": f"http://me:{PASSWORD}@HOST/private"}, BOTH),
        (
            {"uv.toml": f'[[index]]\nname = "our-own"\n{URL}'},
            {"UV_INDEX_OUR_OWN_USERNAME": "me", "UV_INDEX_OUR_OWN_PASSWORD": PASSWORD},
            BOTH,
        ),
        (
            {
                "pyproject.toml": f'{PROJECT}[tool.uv.sources]\nlib = {{index = "own"}}\n'
                f'[[tool.uv.index]]\nname = "own"\nexplicit = true\n{URL}'
            },
            {"NETRC": "TMP/netrc"},
            LIB,
        ),
        (
            {
                "pyproject.toml": f'{POETRY}lib = "*"\n'
                f'[[tool.poetry.source]]\nname = "own"\npriority = "supplemental"\n{URL}'
            },
            {"POETRY_HTTP_BASIC_OWN_USERNAME": "me", "POETRY_HTTP_BASIC_OWN_PASSWORD": PASSWORD},
            BOTH,
        ),
        (
            {"uv.lock": locked(("dep", "1.0", 'source = {registry = "http://HOST/private"}'))},
            {"UV_DEFAULT_INDEX": f"http://me:{PASSWORD}@HOST/private"},
            BOTH,
        ),
        (
            {"requirements.txt": f"--extra-index-url http://me:{PASSWORD}@HOST/private"},
            {"NETRC": "TMP/netrc"},
            BOTH,
        ),
    ],
)
def test_a_private_package_is_not_confused_and_its_login_is_not_kept(
    host, tmp_path, monkeypatch, files, variables, origins
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.replace("HOST", host).replace("TMP", str(tmp_path)))
    lock = guessed(files, host).lock()
    assert installed(lock) == origins
    stored = [
        path.read_bytes()
        for path in build(lock).folder.rglob("*.*")
        if not path.is_symlink() and path.is_file()
    ]
    assert PASSWORD.encode() not in b"".join([lock.model_dump_json().encode(), *stored])


def test_a_machine_without_the_private_index_refuses_the_public_namesake(host, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PIP_EXTRA_INDEX_URL", f"http://me:{PASSWORD}@{host}/private")
        lock = guessed({}).lock()
        with pytest.raises(BadInput, match="cannot be resolved"):
            guessed({}, requirements=["lib>1"]).lock()
    with pytest.raises(BadInput, match="Hash mismatch"):
        build(lock)


def test_an_extra_index_of_public_copies_hides_no_release(host, monkeypatch):
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"http://{host}/copy")
    assert guessed({}).lock().requirements == ("dep==9.0", "lib==9.0")


def test_a_folder_of_wheels_comes_before_the_index(tmp_path, monkeypatch):
    publish(tmp_path / "house", "dep", "0.1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "house/dep"))
    assert installed(guessed({}).lock()) == {"lib": "public", "dep": "house"}


def test_sources_for_other_uses_are_not_taken():
    group = '[dependency-groups]\nupstream = ["lib @ git+https://host.invalid/lib"]'
    files = {"requirements-gpu.txt": "-i https://host.invalid", "pyproject.toml": PROJECT + group}
    found = guessed(files)
    assert (found.needs.urls, found.draft.indexes) == ((), ())


def test_a_git_dependency_is_taken_at_its_locked_commit(tmp_path):
    manifest = '[project]\nname = "lib"\nversion = "1"\n'
    first = commit(tmp_path / "lib", "First", {"pyproject.toml": manifest})
    last = commit(tmp_path / "lib", "Last", {"lib.py": ""})
    url = (tmp_path / "lib").as_uri()
    files = {"pyproject.toml": f'{POETRY}lib = {{git = "{url}", branch = "main"}}'}
    assert guessed(files).lock().requirements == (f"lib @ git+{url}@{last}",)
    source = f'source = {{type = "git", url = "{url}", resolved_reference = "{first}"}}'
    files["poetry.lock"] = locked(("lib", "1", source))
    assert guessed(files).lock().requirements == (f"lib @ git+{url}@{first}",)
