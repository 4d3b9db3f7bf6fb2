"""Writes api.md from the method table: `python docs/make_api.py`."""

from pathlib import Path
from typing import get_args

from msgspec import inspect

from paced.api.gating import ModParams
from paced.api.methods import discover, table
from paced.core.config import Effort
from paced_client.wire import OUTAGE_S

PAGE = Path(__file__).with_name("api.md")
INTRO = """\
# The API

The daemon speaks JSON-RPC 2.0 on `$PACED_HOME/paced.sock`: one message on each line, or the same as the body of
`POST /rpc`. Batches and notifications work in both. `rpc.discover` gives this page as OpenRPC, and
`python docs/make_api.py` writes it from the same table.

```sh
curl --unix-socket ~/.local/state/paced/paced.sock -d '{"jsonrpc":"2.0","id":1,"method":"status"}' http://paced/rpc
```

In Python, `paced_client.api.call("policy", task_size="large")` does the same, and falls back to the state file.

Every method also takes `env`, the caller's `CLAUDE_*` and `PACED_*` variables, which say whose account and session it is.
A hold or a refused lease is a result, not an error. Besides the standard codes there is -32000: the request names
something that does not exist, or passes a [limit](limits.md). Names ending in `_at` are epoch seconds, and unknown is null.
"""


def _type(schema):
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()}{'-1' * (name.lower() in table())})"  # a second heading's anchor
    if "anyOf" in schema:
        return " or ".join(sorted(map(_type, schema["anyOf"]), key=lambda each: each == "null"))
    if "enum" in schema:
        return ", ".join(f"`{each}`" for each in schema["enum"])
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    if "additionalProperties" in schema:
        return f"{_type(schema['additionalProperties'])} by name"
    return schema.get("type", "any")


def _summary(schema):
    return " ".join(schema.get("description", "").split())


def render():
    document = discover()
    lines = [INTRO, "## Methods"]
    for method in document["methods"]:
        lines += [
            "",
            f"### {method['name']}",
            "",
            f"{method['summary']} Answers {_type(method['result']['schema'])}.",
        ]
        if params := [each for each in method["params"] if each["name"] != "env"]:
            lines += ["", "| Parameter | Type | |", "|---|---|---|"]
        for each in params:
            note = f"{'Required. ' * each['required']}{_summary(each['schema'])}".strip()
            lines.append(f"| `{each['name']}` | {_type(each['schema'])} | {note} |")
    lines += ["", "## Results"]
    for name, schema in sorted(document["components"]["schemas"].items()):
        lines += ["", f"### {name}", "", *([_summary(schema), ""] if _summary(schema) else [])]
        lines += ["| Member | Type |", "|---|---|"]
        lines += [f"| `{key}` | {_type(member)} |" for key, member in schema["properties"].items()]
    return "\n".join(lines) + "\n"


def typescript(kind):
    if isinstance(kind, inspect.StructType):
        members = [
            f"  {each.name}{'' if each.required else '?'}: {typescript(each.type)}\n" for each in kind.fields
        ]
        return "{\n" + "".join(members) + "}"
    if isinstance(kind, inspect.UnionType):
        return " | ".join(map(typescript, kind.types))
    if isinstance(kind, inspect.ListType):
        return f"{typescript(kind.item_type)}[]"
    if isinstance(kind, inspect.LiteralType):
        return " | ".join(map(repr, kind.values))
    plain = {inspect.StrType: "string", inspect.BoolType: "boolean", inspect.NoneType: "null"}
    return (plain | {inspect.IntType: "number", inspect.FloatType: "number"})[type(kind)]


def render_answers():
    """The types of the methods that the mod calls."""
    results = dict.fromkeys(each.result for each in table().values() if issubclass(each.params, ModParams))
    parts = [
        "// What the daemon answers the mod. `python docs/make_api.py` writes this from the method table.",
        f"export const EFFORTS = {list(get_args(Effort))} as const\nexport const OUTAGE_S = {OUTAGE_S}",
        *(f"export type {each.__name__} = {typescript(inspect.type_info(each))}" for each in results),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render())
    (Path(__file__).parents[1] / "clients/plugin/hooks/answers.ts").write_text(render_answers())
