"""The Messages API's HTTP and event-stream format."""

import contextlib
import json
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOOL_PREAMBLE_TOKENS = 500  # Claude Code subtracts this much from each count that has tools


class Server(ThreadingHTTPServer):
    """Serves `mock` on a socket that is already listening, perhaps in another network namespace."""

    def __init__(self, listener, mock):
        super().__init__(listener.getsockname(), Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.mock = listener, mock


class Handler(BaseHTTPRequestHandler):
    clock_offset_s = 0

    def date_time_string(self, timestamp=None):
        """The `Date` header."""
        return super().date_time_string(time.time() + self.clock_offset_s)

    def log_message(self, *args):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):  # tests kill sessions in mid-request
            super().handle()

    def do_GET(self):
        self._send_error(404, "not_found_error", "The mock has no such route.")

    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        if len(data := self.rfile.read(length)) < length:
            return
        route = self.path.partition("?")[0]
        if route == "/v1/messages":
            self._reply(json.loads(data))
        elif route == "/v1/messages/count_tokens":
            body = json.loads(data)
            self.server.mock.token_counts.append(body)
            self._send_json(200, {"input_tokens": count_tokens(body)})
        else:
            self.do_GET()

    def _reply(self, body):
        request, step, charge = self.server.mock.answer(body, self.headers)
        self.clock_offset_s = request.account.clock_offset_s if request.account else 0
        headers = {"request-id": request.id, **charge.headers}
        if refusal := charge.refusal:
            return self._send_error(refusal.status, refusal.kind, refusal.message, headers)
        time.sleep(step.delay_s)
        message = _message(request, step)
        if body.get("stream"):
            self._begin(200, "text/event-stream", headers)
            self._send_event("message_start", message=_opening(message))
        time.sleep(step.stream_s)
        if step.until:
            step.until.wait(600)
        if body.get("stream"):
            self._send_content(message)
        else:
            self._send_json(200, message, headers)
        request.ended_at = time.time()

    def _send_content(self, message):
        for index, block in enumerate(message["content"]):
            if block["type"] == "text":
                start, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
            else:
                start = block | {"input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            self._send_event("content_block_start", index=index, content_block=start)
            self._send_event("content_block_delta", index=index, delta=delta)
            self._send_event("content_block_stop", index=index)
        self._send_event(
            "message_delta", delta={"stop_reason": message["stop_reason"]}, usage=message["usage"]
        )
        self._send_event("message_stop")

    def _send_event(self, kind, **fields):
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def _send_error(self, status, kind, message, headers=None):
        self._send_json(status, {"type": "error", "error": {"type": kind, "message": message}}, headers)

    def _send_json(self, status, value, headers=None):
        self._begin(status, "application/json", headers or {})
        self.wfile.write(json.dumps(value).encode())

    def _begin(self, status, content_type, headers):
        self.send_response(status)
        for name, value in {"content-type": content_type, "request-id": _new_id("req"), **headers}.items():
            self.send_header(name, value)
        self.end_headers()


def count_tokens(body):
    """Four characters to a token."""
    size = len(json.dumps([body.get(part) or "" for part in ("system", "tools", "messages")]))
    return size // 4 + (TOOL_PREAMBLE_TOKENS if body.get("tools") else 0)


def _message(request, step):
    content = [
        {"type": "tool_use", "id": _new_id("toolu"), "name": name, "input": arguments}
        for name, arguments in step.tools
    ]
    if step.text or not content:
        content.insert(0, {"type": "text", "text": step.text or "done"})
    return {
        "id": _new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": "tool_use" if step.tools else "max_tokens" if request.is_check else "end_turn",
        "usage": {
            "input_tokens": step.input_tokens,
            "output_tokens": step.output_tokens,
            "cache_creation_input_tokens": step.cache_write_tokens,
            "cache_read_input_tokens": step.cache_read_tokens,
            "cache_creation": {
                "ephemeral_5m_input_tokens": step.tokens["write_5m"],
                "ephemeral_1h_input_tokens": step.tokens["write_1h"],
            },
            "speed": "fast" if request.fast else "standard",
        },
    }


def _opening(message):
    return message | {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}


def _new_id(kind):
    return f"{kind}_{uuid.uuid4().hex[:24]}"
