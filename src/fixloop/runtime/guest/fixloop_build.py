"""Builds a wheel with the project's own backend, and sends its extension modules as an archive."""

import importlib
import json
import os
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path


def main() -> None:
    request = json.loads(Path(__file__).with_name("request.json").read_text())
    channel = os.fdopen(int(os.environ.pop("FIXLOOP_CHANNEL")), "wb")
    os.chdir(request["folder"])
    sys.path[:0] = [os.path.abspath(path) for path in request["backend_path"]]
    os.environ["SETUPTOOLS_SCM_PRETEND_VERSION"] = request["version"]  # The tree has no history.
    module, _, name = request["backend"].partition(":")
    backend = importlib.import_module(module)
    folder = Path(tempfile.mkdtemp())
    built = (getattr(backend, name) if name else backend).build_wheel(str(folder))
    with zipfile.ZipFile(folder / built) as wheel, tarfile.open(fileobj=channel, mode="w|") as tar:
        for path in wheel.namelist():
            if ".so" in Path(path).suffixes:
                tar.add(wheel.extract(path, folder), path)
    channel.close()


if __name__ == "__main__":
    main()
