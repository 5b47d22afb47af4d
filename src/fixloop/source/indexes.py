"""Reads the user's own package index settings, from uv's and pip's variables and files."""

import configparser
import os
import sys
import tomllib
from pathlib import Path

from fixloop.errors import BadInput

PYPI = "https://pypi.org/simple"
_PIP_KEYS = ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host", "cert")


def default_index() -> str:
    """The index that takes PyPI's place, with any login. uv's settings come before pip's."""
    return uv_default_index() or pip_settings().get("index-url") or PYPI


def uv_default_index() -> str | None:
    if given := os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        name, _, url = given.partition("=")
        return url if url and ":" not in name else given
    chosen = os.environ.get("UV_CONFIG_FILE")
    folders = [_user_folder(), *_system_folders(), Path("/etc")]
    for path in [Path(chosen)] if chosen else [folder / "uv/uv.toml" for folder in folders]:
        try:
            settings = tomllib.loads(path.read_text()) if path.is_file() else {}
        except (OSError, ValueError) as error:
            raise BadInput(f"uv's settings in {path} cannot be read: {error}") from error
        urls = [index.get("url") for index in settings.get("index", []) if index.get("default")]
        urls += [settings.get("pip", {}).get("index-url"), settings.get("index-url")]
        if any(urls):
            return str(next(filter(None, urls)))
    return None


def pip_settings() -> dict[str, str]:
    """The settings that `pip install` would find packages by, in pip's order of precedence."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    paths = [*(folder / "pip/pip.conf" for folder in _system_folders()), Path("/etc/pip.conf")]
    if not os.path.exists(chosen):
        paths += [Path(os.path.expanduser("~/.pip/pip.conf")), _user_folder() / "pip/pip.conf"]
    paths += [Path(sys.prefix, "pip.conf"), Path(chosen)]
    parser = configparser.RawConfigParser()
    parser.optionxform = lambda key: key.lower().replace("_", "-")  # type: ignore[assignment,method-assign]
    for path in paths if chosen != os.devnull else []:
        try:
            parser.read(path)
        except (configparser.Error, UnicodeError):  # The error would quote a line, with its login.
            raise BadInput(f"pip's settings in {path} are not a valid INI file.") from None
    found = {}
    for key in _PIP_KEYS:
        values = [os.environ.get(f"PIP_{key.upper().replace('-', '_')}")]
        values += [parser.get(name, key, fallback=None) for name in ("install", "global")]
        if value := next(filter(None, values), None):
            found[key] = value
    return found


def _user_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))


def _system_folders() -> list[Path]:
    return [*map(Path, (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"))]
