"""Stands in for `vllm serve`, with a child process as vLLM has. Beside it, `replies.json` has the
tokens of each answer in turn, or a status, or "die". It writes what it was given to `seen.json`."""

import json
import os
import socketserver
import subprocess
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path

HERE = Path(sys.argv[0]).parent


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {"version": os.environ.get("STAND_IN_VERSION", "0.36.0")})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        has_key = self.headers["Authorization"] == f"Bearer {os.environ['VLLM_API_KEY']}"
        seen["requests"].append(request)
        (HERE / "seen.json").write_text(json.dumps(seen))
        match replies.pop(0) if has_key else 401:
            case "die":
                print("CUDA error: device-side assert", flush=True)
                os._exit(1)
            case int(status):
                self.answer(status, {"error": "EngineDeadError"})
            case dict(scores):
                self.answer(200, {"choices": [{"logprobs": {"top_logprobs": [scores]}}]})
            case tokens:
                self.answer(200, {"choices": [{"token_ids": tokens}]})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    if not (HERE / "replies.json").exists():
        sys.exit("ValueError: No available memory for the cache blocks.")
    replies = json.loads((HERE / "replies.json").read_text())
    address = Path(sys.argv[sys.argv.index("--uds") + 1])
    seen = {
        "command": " ".join(sys.argv[1:]),
        "key": os.environ["VLLM_API_KEY"],
        "mode": address.parent.stat().st_mode & 0o777,
        "pids": [os.getpid(), subprocess.Popen(["sleep", "600"]).pid],
        "requests": [],
    }
    (HERE / "seen.json").write_text(json.dumps(seen))
    socketserver.UnixStreamServer(str(address), Handler).serve_forever()
