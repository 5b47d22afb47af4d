"""A llama-server as a user would start it, with their flags, for the benchmarks and the tests."""

from contextlib import contextmanager

from fixloop.models.engines.server import LOOPBACK, Launch, free_port, serving


@contextmanager
def llama_server(file, *flags):
    """Yields the base URL once the model is loaded. It needs no key, unless `flags` give one."""
    port = free_port()
    command = ["llama-server", "-m", file, "--jinja", "--host", LOOPBACK, "--port", port, *flags]
    with serving(Launch(command, port, key_variable="UNUSED_KEY")):
        yield f"http://{LOOPBACK}:{port}/v1"
