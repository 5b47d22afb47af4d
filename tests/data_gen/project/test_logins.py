"""The password of a package index or a repository is used, and never shown or stored."""

import base64
import functools
import http.server
import secrets
import threading
import zipfile
from gzip import compress

import pytest

from fixloop.config import Overrides, from_flags
from fixloop.console.escaping import without_passwords
from fixloop.data_gen.project.requirements import read_pins
from fixloop.data_gen.project.sources import fetch
from fixloop.data_gen.real.clones import slug_of
from fixloop.errors import FixloopError
from fixloop.runtime.environment import build
from fixloop.runtime.packages import resolve
from fixloop.source.git import open_repository
from fixloop.source.tree import pack
from support.calc import LOCK, tree_of
from support.projects import write
from support.repositories import commit, git

PASSWORD = secrets.token_hex(8)
WHEEL = "lib-1.0-py3-none-any.whl"


class Guarded(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        wanted = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] == wanted:
            return super().send_head()
        self.send_response(401)
        self.send_header("WWW-Authenticate", "Basic")
        return self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def host(tmp_path, monkeypatch):
    write(tmp_path, {"lib/index.html": '<a href="../lib-1.0.tar.gz">x</a>'})
    (tmp_path / "lib-1.0.tar.gz").write_bytes(compress(pack(tree_of({"lib-1.0/lib.py": ""}))))
    with zipfile.ZipFile(tmp_path / WHEEL, "w") as wheel:
        about = "Metadata-Version: 2.1\nName: lib\nVersion: 1.0\n"
        wheel.writestr("lib-1.0.dist-info/METADATA", about)
        wheel.writestr("lib-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("lib-1.0.dist-info/RECORD", "")
    handler = functools.partial(Guarded, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("FIXLOOP_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("UV_NO_CACHE", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_private_index_serves_a_release(host, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://me:{PASSWORD}@{host}")
    assert fetch("pypi:lib==1.0") == ("lib", tree_of({"lib.py": ""}))


@pytest.mark.parametrize("prefix", ["me:", "me:x/", ""])
def test_no_error_shows_a_password(host, monkeypatch, tmp_path, prefix):
    url = f"http://{prefix}{PASSWORD}@{host}"
    monkeypatch.setenv("UV_DEFAULT_INDEX", url)
    write(tmp_path, {"pins.txt": f"--index-url {url}\n"})
    for failing in (
        lambda: fetch("pypi:other==1.0"),
        lambda: fetch(f"{url}/other.git"),
        lambda: open_repository(f"{url}/other.git"),
        lambda: resolve(["other"], "app").pins,
        lambda: read_pins(tmp_path / "pins.txt"),
        lambda: from_flags(Overrides, requirements=[f"lib @ {url}/{WHEEL}"]),
    ):
        with pytest.raises(FixloopError) as error:
            failing()
        assert PASSWORD not in str(error.value)


def test_a_lock_names_the_variable_and_never_the_password(host, monkeypatch):
    monkeypatch.setenv("LIB_PASSWORD", PASSWORD)
    line = f"lib @ http://me:${{LIB_PASSWORD}}@{host}/{WHEEL}"
    assert line in resolve([line], "app").pins
    with pytest.raises(FixloopError, match=r"~/\.netrc"):
        resolve([f"lib @ http://me:{PASSWORD}@{host}/{WHEEL}"], "app")


def test_no_job_can_read_the_password_of_a_requirement(host, monkeypatch):
    monkeypatch.setenv("LIB_PASSWORD", PASSWORD)
    line = f"lib @ http://me:${{LIB_PASSWORD}}@{host}/{WHEEL}"
    folder = build(LOCK.model_copy(update={"requirements": (line,)})).folder
    files = [path for path in folder.glob("lib/*/site-packages/**/*") if path.is_file()]
    assert "METADATA" in {path.name for path in files}
    assert not [path for path in files if PASSWORD.encode() in path.read_bytes()]


def test_a_cached_clone_keeps_no_password(host, tmp_path):
    commit(tmp_path / "work", "Start", {"a.py": ""})
    git(tmp_path, "clone", "--quiet", "--bare", "work", "app.git")
    git(tmp_path / "app.git", "update-server-info")
    clone = open_repository(url := f"http://me:{PASSWORD}@{host}/app.git")
    assert PASSWORD not in (clone.folder / "config").read_text()
    assert slug_of(f"https://me:{PASSWORD}@host.invalid/app.git", clone) == "host.invalid/app"
    head = commit(tmp_path / "work", "More", {"b.py": ""})
    git(tmp_path / "work", "push", "--quiet", "../app.git", "main")
    git(tmp_path / "app.git", "update-server-info")
    assert open_repository(url, refresh=True).resolve("HEAD") == head


@pytest.mark.parametrize(
    "url", ["git+ssh://deploy@host/a.git@v1", "http://host:80/a@b", "git@host:a.git"]
)
def test_a_url_without_a_password_is_shown_whole(url):
    assert without_passwords(url) == url
