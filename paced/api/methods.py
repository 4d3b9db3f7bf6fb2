"""The method table. It drives dispatch, validation and `rpc.discover`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_type_hints

import msgspec

from paced import __version__
from paced.api import asking, command, feeding, gating, queueing, steering
from paced.api.call import Call, Params
from paced.api.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, REFUSED, RpcError
from paced.core.state import Refusal
from paced.shapes import Acknowledgement
from paced.words.text import printable


@dataclass(frozen=True, slots=True)
class Method:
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
    fields = {name: msgspec.structs.fields(method.params) for name, method in METHODS.items()}
    types = [
        each for name in METHODS for each in (METHODS[name].result, *(field.type for field in fields[name]))
    ]
    found, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas, methods = iter(found), []
    for name, method in METHODS.items():
        result = {"name": "result", "schema": next(schemas)}
        taken = [
            {"name": field.name, "required": field.required, "schema": next(schemas)}
            for field in fields[name]
        ]
        taken.sort(key=lambda each: not each["required"])
        summary = inspect.getdoc(method.handler)
        methods.append(
            {"name": name, "summary": summary, "paramStructure": "by-name", "params": taken, "result": result}
        )
    info = {"title": "paced", "version": __version__}
    return {"openrpc": "1.3.2", "info": info, "methods": methods, "components": {"schemas": components}}


def _method(handler: Callable[[Call, Any], Any]) -> Method:
    hints = get_type_hints(handler)
    return Method(handler, hints["params"], hints["return"])


METHODS = {
    "status": _method(asking.get_status),
    "policy": _method(asking.get_policy),
    "verdict": _method(asking.get_verdict),
    "watch": _method(asking.watch),
    "acquire": _method(steering.acquire),
    "end_lease": _method(steering.end_lease),
    "hold": _method(steering.hold),
    "release": _method(steering.release),
    "priority": _method(steering.set_priority),
    "budget": _method(steering.budget),
    "next_job": _method(queueing.next_job),
    "job": _method(queueing.job),
    "push": _method(feeding.push),
    "hook": _method(feeding.hook),
    "start": _method(gating.start),
    "prompt": _method(gating.prompt),
    "admit": _method(gating.admit),
    "report": _method(gating.report),
    "withdraw": _method(gating.withdraw),
    "answer": _method(gating.answer),
    "end": _method(gating.end),
    "command": _method(command.run),
    "rpc.discover": Method(discover, Params, dict[str, Any]),
}


def with_warning(result: Any, warning: str) -> Any:
    """An answer that a person reads, saying also that what it acknowledges may not last."""
    if isinstance(result, Acknowledgement):
        result.warning, result.text = warning, f"{result.text}\nWarning: {warning}."
    return result


def find(name: str) -> Method:
    if name not in METHODS:
        raise RpcError(METHOD_NOT_FOUND, f"there is no method {name[:64]!r}; rpc.discover lists them")
    return METHODS[name]
