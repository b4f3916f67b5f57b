"""`python -m benchmarks.big_lists`: what the graph adds to a bare SDK loop that keeps the same items.

This process serves the fake on loopback and watches each reader's memory from outside, so that the fake's own is not
counted and that of a reader's SQL process is.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import orjson
import psutil

from benchmarks import captures, meter
from benchmarks.list_readers import BARE, CHECKPOINTS, FACTS, READERS, SQLITE
from benchmarks.page import machine, page_option, publish, table, verdict
from langchain_composio_skills.testing import FakeComposio

SIZES = (10_000, 100_000)
LATENCY = 0.05


@dataclass(frozen=True)
class Reading:
    prompt_tokens: list[int]
    seconds: float
    peak_bytes: int
    checkpoints_over_data: float


Readings = dict[int, dict[str, Reading]]
"""By size and reader."""


def read(reader: str, fake: FakeComposio, count: meter.Count) -> Reading:
    emails = fake.apps("u").gmail.messages
    with fake.serve() as url, TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "benchmarks.list_readers", reader, url, fake.api_key, folder]
        with subprocess.Popen(command, cwd=Path(__file__).parents[1]) as process:
            peak = max(_resident_bytes(process))
        if process.returncode:
            raise click.ClickException(f"The reader {reader!r} failed; its error is above.")
        facts = json.loads((Path(folder) / FACTS).read_text())
        stored = sum(path.stat().st_size for path in Path(folder).glob(f"{CHECKPOINTS}*"))
    if facts["items"] != len(emails) or not facts["in_order"]:
        raise click.ClickException(f"The reader {reader!r} did not keep each of {len(emails):,} items once, in order.")
    tokens = [sum(map(count, blocks)) for blocks in facts["prompts"]]
    return Reading(tokens, facts["seconds"], peak, stored / len(orjson.dumps(emails)))


def _resident_bytes(process: "subprocess.Popen[bytes]") -> Iterator[int]:
    """Samples of a process and its children. A child that has not yet become its own program shares its parent's."""
    watched = psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.Error):
            children = [child for child in watched.children() if child.cmdline() != watched.cmdline()]
            yield sum(each.memory_info().rss for each in [watched, *children])
        time.sleep(0.02)


def sections(readings: Readings) -> dict[str, str]:
    return {"big-lists": f"{table(('Measure', 'Target', 'Scripted result', ''), _targets(readings))}\n\n{machine()}"}


def _targets(readings: Readings) -> Iterator[tuple[str, str, str, str]]:
    (few, short), (many, long) = readings.items()
    ours = [reader for reader in READERS if reader != BARE]
    agents = [reader for reader in ours if short[reader].prompt_tokens]
    span = f"{many:,} items over {few:,}"
    growth = max(max(long[reader].prompt_tokens) / max(short[reader].prompt_tokens) for reader in agents)
    yield f"Largest prompt, {span}", "flat (within 1%)", f"{growth:.3f}x", verdict(growth <= 1.01)
    growth = max(long[reader].seconds / short[reader].seconds for reader in ours) * few / many
    yield f"Time per item, {span}", "linear (within 10%)", f"at most {growth:.2f}x", verdict(growth <= 1.1)
    for title, field in (("Time", "seconds"), ("Peak memory", "peak_bytes")):
        for size, readers in readings.items():
            ratios = {reader: getattr(readers[reader], field) / getattr(readers[BARE], field) for reader in ours}
            over = [reader for reader, ratio in ratios.items() if ratio > 1.5]
            result = f"{min(ratios.values()):.2f}x to {max(ratios.values()):.2f}x"
            result += f" (over: {'; '.join(over)})" if over else ""
            yield f"{title} against the bare loop, {size:,} items", "within 1.5x", result, verdict(not over)
    for size, readers in readings.items():
        ratio = readers[SQLITE].checkpoints_over_data
        yield f"SQLite checkpoints against the data, {size:,} items", "within 3x", f"{ratio:.2f}x", verdict(ratio <= 3)


@click.command()
@page_option
def main(page: Path) -> None:
    """Read long inboxes with the graph and with a bare SDK loop."""
    schemas, count = captures.load(captures.DATA), meter.load_tokenizer()
    readings: Readings = {}
    for size in SIZES:
        click.echo(f"{size:,} items", err=True)
        fake = captures.new_fake(schemas, emails=size, latency=LATENCY)
        readings[size] = {reader: read(reader, fake, count) for reader in READERS}
    publish(page, sections(readings))


if __name__ == "__main__":
    os.environ["LANGSMITH_TRACING_V2"] = "false"
    main()
