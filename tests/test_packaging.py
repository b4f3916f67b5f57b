"""The built wheel, rather than the checkout."""

import os
import subprocess
import sys
import zipfile
from importlib.metadata import distributions
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]
# The console script, as if no extra were installed.
SCRIPT = """
import sys
from importlib.metadata import distributions
sys.modules.update(dict.fromkeys(["langchain", "langchain_openai", "langchain_anthropic", "psycopg"]))
[wheel] = distributions(path=[sys.argv[1]])
main = wheel.entry_points["composio-skills"].load()
assert sys.modules[main.callback.__module__].__file__.startswith(sys.argv[1])
main(["demo"])
"""


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"])
    folder = tmp_path_factory.mktemp("site")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


def test_the_wheel_holds_the_package_its_types_and_its_licence(unpacked):
    [wheel] = distributions(path=[str(unpacked)])
    info = f"langchain_composio_skills-{wheel.version}.dist-info"
    assert {path.name for path in unpacked.iterdir()} == {"langchain_composio_skills", info}
    assert (unpacked / "langchain_composio_skills/py.typed").is_file()
    assert wheel.read_text("licenses/LICENSE") == (ROOT / "LICENSE").read_text()


@pytest.mark.slow
def test_the_demo_runs_from_the_wheel_with_no_keys_and_no_extras(unpacked, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, str(unpacked)],
        cwd=tmp_path,
        env=environment | {"PYTHONPATH": str(unpacked), "COLUMNS": "120"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "The fake Slack holds, in #eng: acme/api has 666 open bugs." in done.stdout
