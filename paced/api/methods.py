"""The method table. It drives dispatch, validation and `rpc.discover`."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, get_type_hints

import msgspec

from paced import __version__
from paced.api.call import Call, Params
from paced.api.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, REFUSED, RpcError
from paced.core.state import Refusal
from paced.shapes import Acknowledgement
from paced.words.text import printable


class Method(msgspec.Struct, frozen=True):
    handler: Callable[[Call, Any], Any]
    params: type[Params]
    result: Any

    def parse(self, raw: dict[str, Any] | list[Any]) -> Params:
        if isinstance(raw, list):
            names = self.params.__struct_fields__
            if len(raw) > len(names):
                raise RpcError(INVALID_PARAMS, f"invalid params: at most {len(names)} are taken")
            raw = dict(zip(names, raw, strict=False))
        try:
            return msgspec.convert(raw, self.params)
        except msgspec.ValidationError as error:
            raise RpcError(INVALID_PARAMS, f"invalid params: {printable(str(error)[:300])}") from None

    def run(self, call: Call, params: Params) -> Any:
        try:
            return self.handler(call, params)
        except Refusal as error:
            raise RpcError(REFUSED, str(error)) from None


def discover(call: Call | None = None, params: Params | None = None) -> dict[str, Any]:
    """This API, as an OpenRPC document."""
    import inspect

    every = table()
    fields = {name: msgspec.structs.fields(method.params) for name, method in every.items()}
    types = [each for name in every for each in (every[name].result, *(field.type for field in fields[name]))]
    found, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas, methods = iter(found), []
    for name, method in every.items():
        result = {"name": "result", "schema": next(schemas)}
        taken = [
            {"name": field.name, "required": field.required, "schema": next(schemas)}
            for field in fields[name]
        ]
        taken.sort(key=lambda each: not each["required"])
        summary = inspect.cleandoc(method.handler.__doc__ or "")
        methods.append(
            {"name": name, "summary": summary, "paramStructure": "by-name", "params": taken, "result": result}
        )
    info = {"title": "paced", "version": __version__}
    return {"openrpc": "1.3.2", "info": info, "methods": methods, "components": {"schemas": components}}


# Each handler is MODULE.FUNCTION in this package. A client with no daemon imports only the one that it calls.
_HANDLERS = {
    "status": "asking.get_status",
    "policy": "asking.get_policy",
    "verdict": "asking.get_verdict",
    "plan": "planning.get_plan",
    "watch": "asking.watch",
    "acquire": "steering.acquire",
    "end_lease": "steering.end_lease",
    "hold": "steering.hold",
    "release": "steering.release",
    "allow": "steering.allow",
    "priority": "steering.set_priority",
    "budget": "steering.budget",
    "next_job": "queueing.next_job",
    "job": "queueing.job",
    "push": "feeding.push",
    "hook": "feeding.hook",
    "start": "gating.start",
    "prompt": "gating.prompt",
    "admit": "gating.admit",
    "report": "gating.report",
    "checked": "gating.checked",
    "present": "gating.present",
    "busy": "gating.busy",
    "dispatched": "gating.dispatched",
    "meter": "gating.renew_meter",
    "withdraw": "gating.withdraw",
    "answer": "gating.answer",
    "end": "gating.end",
    "command": "command.run",
    "rpc.discover": "methods.discover",
}


def with_warning(result: Any, warning: str) -> Any:
    """An answer that a person reads, saying also that what it acknowledges may not last."""
    if isinstance(result, Acknowledgement):
        result.warning, result.text = warning, f"{result.text}\nWarning: {warning}."
    return result


@functools.cache
def find(name: str) -> Method:
    if name not in _HANDLERS:
        raise RpcError(METHOD_NOT_FOUND, f"there is no method {name[:64]!r}; rpc.discover lists them")
    module, function = _HANDLERS[name].split(".")
    handler = getattr(importlib.import_module(f"paced.api.{module}"), function)
    hints = get_type_hints(handler)
    return Method(handler, Params if handler is discover else hints["params"], hints["return"])


def table() -> dict[str, Method]:
    return {name: find(name) for name in _HANDLERS}
