"""Reads PyPI, or the index that pip or uv is set to: a source release, or a package's files."""

import base64
import hashlib
import html
import http.client
import re
import ssl
import urllib.error
import urllib.parse
import urllib.request
from functools import cache
from pathlib import Path

from packaging.utils import InvalidSdistFilename, canonicalize_name, parse_sdist_filename
from packaging.version import Version

from fixloop.console.escaping import URL_LOGIN, without_passwords
from fixloop.errors import BadInput, MachineFault
from fixloop.source.indexes import default_index, pip_settings
from fixloop.storage.cache import section
from fixloop.storage.store import write_whole


def source_release(name: str, version: str) -> bytes:
    """Downloads a release's .tar.gz, or reads it from the cache. `name` must be canonical."""
    archive = section("downloads") / f"{name}-{version.replace('.', '_')}.tar.gz"
    if not archive.exists():
        url, _, fragment = _release_url(name, Version(version)).partition("#")
        data = _download(url)
        if fragment.startswith("sha256=") and hashlib.sha256(data).hexdigest() != fragment[7:]:
            raise MachineFault(
                f"The download of {name} {version} does not match its hash. Try again."
            )
        write_whole(archive, data)
    return archive.read_bytes()


@cache
def has_own_files(place: str, name: str, index: str, flat: bool = False) -> bool:
    """Whether `place` has a file of this package that `index` lacks, going by their hashes.

    `place` is an index, or a `flat` folder or page of files. One that cannot be read may have any.
    """
    try:
        held = _hashes(place, name, flat)
        return bool(held) and ("" in held or not held <= _hashes(index, name))
    except (OSError, MachineFault):
        return True


def _hashes(place: str, name: str, flat: bool = False) -> set[str]:
    """The SHA-256 of each of a package's files, or "" where the index gives none."""

    def is_its(filename: str) -> bool:
        return not flat or canonicalize_name(re.split(r"-\d", filename)[0]) == name

    page = place if flat else f"{place.rstrip('/')}/{name}/"
    if "://" not in page.removeprefix("file://"):
        path = Path(urllib.parse.unquote(page.removeprefix("file://")))
        if not path.exists():
            return set()
        if flat and path.is_dir():
            return {_sha256(file) for file in path.iterdir() if is_its(file.name)}
        page = (path if flat else path / "index.html").absolute().as_uri()
    try:
        links = [url.partition("#sha256=") for url in _links(page)]
    except BadInput:
        return set()
    return {sha256 for url, _, sha256 in links if is_its(url.rpartition("/")[2])}


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _links(page: str) -> list[str]:
    text = _download(page).decode(errors="replace")
    return [html.unescape(link) for link in re.findall(r"""href=["']([^"']+)""", text)]


def _release_url(name: str, version: Version) -> str:
    page = f"{_index()[0].rstrip('/')}/{name}/"
    for link in _links(page):
        url = urllib.parse.urljoin(page, link)
        filename = urllib.parse.unquote(urllib.parse.urlparse(url).path).rpartition("/")[2]
        try:
            if filename.endswith(".tar.gz") and parse_sdist_filename(filename)[1] == version:
                return str(url)
        except InvalidSdistFilename:
            continue
    raise BadInput(f"{name} {version} has no .tar.gz source release. Give its git URL instead.")


def _index() -> tuple[str, str]:
    """The package index's URL without its login, and that login."""
    return _split_login(default_index())


@cache
def _trusting(certificates: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=certificates)


def _split_login(url: str) -> tuple[str, str]:
    # Not urlsplit: a password with a bare / or # would be taken for a host, and be quoted.
    found = URL_LOGIN.search(url)
    return URL_LOGIN.sub("", url, count=1), found[0][:-1] if found else ""


def _download(link: str) -> bytes:
    """Downloads a link. The index's login is sent only to its own host, and never on a redirect."""
    (url, login), (index, index_login) = _split_login(link), _index()
    shown = without_passwords(url)
    try:
        request = urllib.request.Request(url)
        if urllib.parse.urlsplit(url)[:2] == urllib.parse.urlsplit(index)[:2]:
            login = login or index_login
        if login:
            user, _, password = map(urllib.parse.unquote, login.partition(":"))
            basic = base64.b64encode(f"{user}:{password}".encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {basic}")
        context = _trusting(pip_settings().get("cert"))
        with urllib.request.urlopen(request, timeout=120, context=context) as response:
            return bytes(response.read())
    except (ValueError, http.client.InvalidURL):
        raise BadInput("The index in pip's or uv's settings is not a usable URL.") from None
    except (OSError, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError) and error.code == 404:
            raise BadInput(f"{shown} does not exist. Check the project's name.") from error
        raise MachineFault(f"Cannot download {shown}: {error}") from error
