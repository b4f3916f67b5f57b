"""`langgraph dev` on loopback, serving a copy of langgraph.json so that its files stay out of the checkout."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

ROOT = Path(__file__).parents[2]
OFFLINE = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "COMPOSIO_SKILLS_FAKE": "1",
}


@contextmanager
def dev_server(directory, **config):
    """Gives the URL. The server inherits no keys, and its detection of blocking calls is left on."""
    shutil.copytree(ROOT / "examples/server", directory / "examples/server")
    (directory / "langgraph.json").write_text(json.dumps(json.loads((ROOT / "langgraph.json").read_text()) | config))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "langgraph_cli", "dev", "--no-browser", "--no-reload", "--port", str(port)]
    inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "SYSTEMROOT") if name in os.environ}
    environment = {**inherited, "HOME": str(directory), **OFFLINE}
    log, url = directory / "server.log", f"http://127.0.0.1:{port}"
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=directory, env=environment, stdout=output, stderr=subprocess.STDOUT)
    try:
        unreachable = retry_if_exception_type(httpx.TransportError)
        for attempt in Retrying(retry=unreachable, stop=stop_after_delay(100), wait=wait_fixed(0.2), reraise=True):
            with attempt:
                assert server.poll() is None, log.read_text()
                httpx.get(f"{url}/ok", trust_env=False).raise_for_status()
        yield url
    finally:
        server.kill()
        server.wait()
