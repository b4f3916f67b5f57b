"""Puts Composio's own descriptions and schemas on the fake's tools, since those are most of what a model is sent.

Their licences keep the captures out of this project, so they are read at run time.
"""

import json
import os
from functools import cache
from pathlib import Path
from typing import Any

import click

from benchmarks import notion
from langchain_composio_skills.testing import FakeComposio
from langchain_composio_skills.testing.apps import APP_TOOLS
from langchain_composio_skills.testing.meta import META_TOOLS

Json = dict[str, Any]

DATA = Path(os.environ.get("COMPOSIO_SKILLS_DATA", Path(__file__).parents[2] / "shared" / "data"))
_META_FILE = "spec/meta-tools-2026-04.json"
_TOOLKITS = sorted({"notion", *(tool.toolkit for tool in APP_TOOLS)})
_APP_FILES = [f"tools/{toolkit}.jsonl" for toolkit in _TOOLKITS]


@cache
def load(folder: Path) -> dict[str, Json]:
    """By slug, the captured `description`, `input_schema` and `tags` of each of the fake's tools."""
    if missing := [name for name in (_META_FILE, *_APP_FILES) if not (folder / name).is_file()]:
        raise click.ClickException(
            f"The benchmark needs captures of Composio's tool schemas, and {folder} lacks {', '.join(missing)}. "
            "Set COMPOSIO_SKILLS_DATA to a folder that has them; docs/benchmarks.md gives the format."
        )
    records = {
        tool["slug"]: {**tool, "input_schema": tool["inputParameters"]}
        for tool in json.loads((folder / _META_FILE).read_bytes())
    }
    for name in _APP_FILES:
        tools = map(json.loads, (folder / name).read_bytes().splitlines())
        records |= {tool["slug"]: tool for tool in tools}
    own = {tool.slug: tool for tool in (*META_TOOLS, *APP_TOOLS)}
    slugs = [*own, notion.QUERY]
    if absent := set(slugs) - records.keys():
        raise click.ClickException(f"The captures in {folder} lack {', '.join(sorted(absent))}. Add their schemas.")
    # The capture is older than this argument, without which the stock agent could not get past a wrong plan.
    search = "COMPOSIO_SEARCH_TOOLS"
    strategy = own[search].input_schema["properties"]["search_strategy"]
    records[search]["input_schema"]["properties"].setdefault("search_strategy", strategy)
    return {slug: records[slug] for slug in slugs}


def new_fake(captures: dict[str, Json], **options: Any) -> FakeComposio:
    fake = FakeComposio(**{"connected": _TOOLKITS, **options})
    notion.install(fake)
    for slug, tool in captures.items():
        fake.add_tool(
            slug, None, input_schema=tool["input_schema"], description=tool["description"], tags=tool.get("tags") or ()
        )
    return fake
