#!/usr/bin/env bash
# Makes .venv/ with the versions in constraints.txt, and checks that the sandbox can run.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() { echo "setup: $*" >&2; exit 3; }

[ "$(uname -s)" = Linux ] || fail "fixloop needs Linux, for its sandbox."

# Without bubblewrap, the weaker Landlock sandbox is used, and `fixloop doctor` says what to install.
if ! command -v bwrap >/dev/null && [ "$(id -u)" = 0 ]; then
  if command -v apt-get >/dev/null; then install="apt-get install -y bubblewrap"
  elif command -v dnf >/dev/null; then install="dnf install -y bubblewrap"
  elif command -v pacman >/dev/null; then install="pacman -S --noconfirm bubblewrap"
  elif command -v zypper >/dev/null; then install="zypper install -y bubblewrap"
  else install=true
  fi
  echo "setup: installing bubblewrap" >&2
  if command -v apt-get >/dev/null; then apt-get update -qq >&2 || true; fi
  DEBIAN_FRONTEND=noninteractive $install >&2 || echo "setup: \`$install\` failed" >&2
fi

if [ ! -x .venv/bin/pip ]; then
  python=
  for candidate in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      python=$candidate
      break
    fi
  done
  [ -n "$python" ] || fail "fixloop needs Python 3.11 or later. Install it, or name it in \$PYTHON."
  "$python" -m venv .venv || fail "cannot make .venv. On Debian and Ubuntu, run:
  sudo apt-get install -y python3-venv"
fi

wanted=$({ pwd -P; cat pyproject.toml constraints.txt; } | sha256sum)
if [ "$(cat .venv/installed 2>/dev/null)" != "$wanted" ]; then
  echo "setup: installing the pinned packages into .venv (a few minutes, once)" >&2
  .venv/bin/pip install --no-compile --constraint constraints.txt --editable '.[dev]' \
    >.venv/install.log 2>&1 ||
    { tail -n 20 .venv/install.log >&2; fail "pip failed. Its full log is .venv/install.log."; }
  .venv/bin/python -c 'from fixloop.models.local import gpu; gpu.fit_torch_to_driver()'
  # pip would compile on one core, and also what is seldom imported. A few files never compile.
  seldom='/(tests|litellm|botocore|openai|textual|ray/(rllib|data|train|serve|llm|tune))/'
  .venv/bin/python -m compileall -qq -j 0 -x "$seldom|/transformers/models/(?!auto/)" .venv/lib || true
  echo "$wanted" >.venv/installed
fi

.venv/bin/python - <<'PYTHON'
import sys

from fixloop.errors import MachineFault
from fixloop.sandbox import SANDBOX, Job

try:
    SANDBOX.run(Job(["/bin/true"]))
except MachineFault as fault:
    print(f"setup: {fault}", file=sys.stderr)
    sys.exit(fault.exit_code)
PYTHON
