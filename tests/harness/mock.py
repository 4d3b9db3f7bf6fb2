"""A scripted stand-in for the Messages API, which records every model request."""

import json
import threading
import time
import uuid
from dataclasses import dataclass, field, replace

from tests.harness import prices, scripts, wire
from tests.harness.account import Account, Charge
from tests.harness.scripts import Step

# Claude Code adds 2,048 to a mod's `maxTokens` on a model whose thinking cannot be turned off.
CHECK_MAX_TOKENS = 1, 2049
CHECK = Step(".", input_tokens=30, output_tokens=1, cache_write_tokens=0, cache_read_tokens=0)


@dataclass
class Request:
    at: float
    script: str | None  # None for a side request, or a prompt with no marker
    step: int
    session_id: str | None
    agent_id: str | None  # None on the main thread
    model: str
    body: dict = field(repr=False)
    status: int = 0
    cost_usd: float = 0.0
    five_hour_pct: float = 0.0  # the truth after this request, whatever the headers said
    seven_day_pct: float = 0.0
    ended_at: float | None = None  # when a served request's reply was complete
    id: str = field(default_factory=lambda: f"req_{uuid.uuid4().hex[:24]}")  # its `request-id` header
    is_check: bool = False  # it asked for one token
    fast: bool = False
    account: Account | None = field(default=None, repr=False)  # None under an API key
    paid_by: str | None = None  # "plan", "credits", "grace" or "api_key"; None when it was refused
    tokens: dict = field(default_factory=dict, repr=False)  # by kind, when it was served
    limit_headers: dict = field(default_factory=dict, repr=False)

    @property
    def text(self):
        """All that the model was shown, as JSON, to search."""
        return json.dumps([self.body.get("system"), self.body["messages"]], ensure_ascii=False)


class Mock:
    def __init__(self, listener):
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.account = Account()
        self.other_accounts = {}  # by token
        self.api_key_account = None  # an Account here sends limit headers under an API key too
        self.cache_lasts_s = {"5m": 300, "1h": 3600}  # shorten one to see a cold request
        self.default_step = Step()  # answers side requests, and a script that has run out
        self.requests = []
        self.token_counts = []  # the bodies sent to count_tokens, which are not model requests
        self._scripts = {}
        self._lock = threading.Lock()
        self._server = wire.Server(listener, self)
        threading.Thread(target=self._server.serve_forever, args=[0.1], daemon=True).start()

    def script(self, name, steps):
        """Define a script and return the prompt that plays it.

        `steps` is a list of Step, or a function from a Request to a Step, or to None to finish.
        """
        self._scripts[name] = steps
        return f"RUN:{name}"

    def find(self, **fields):
        """The requests so far that have these values, such as `script="work", status=200`."""
        return [r for r in self.requests if all(getattr(r, name) == value for name, value in fields.items())]

    def answer(self, body, headers):
        """Record and charge a request. Returns it, the step to reply with and its Charge."""
        session_id, agent_id = headers["x-claude-code-session-id"], headers["x-claude-code-agent-id"]
        request = Request(time.time(), *scripts.place(body), session_id, agent_id, body["model"], body)
        request.account = account = self._account(headers)
        request.fast = body.get("speed") == "fast"
        request.is_check = not body.get("tools") and body.get("max_tokens") in CHECK_MAX_TOKENS
        step = CHECK if request.is_check else self._step(request) or self.default_step
        with self._lock:
            step = self._cached(request, step)
            cost_usd = prices.cost_usd(request.model, step, request.fast)
            charge = account.charge(request, step, cost_usd) if account else Charge("api_key")
            request.paid_by, request.limit_headers = charge.paid_by, charge.headers
            if charge.refusal:
                request.status = charge.refusal.status
            else:
                request.status, request.cost_usd, request.tokens = 200, cost_usd, step.tokens
            request.five_hour_pct = (account or self.account).five_hour.used_pct
            request.seven_day_pct = (account or self.account).seven_day.used_pct
            self.requests.append(request)
        return request, step, charge

    def _account(self, headers):
        if headers["x-api-key"]:
            return self.api_key_account
        return self.other_accounts.get(headers.get("authorization", "").removeprefix("Bearer "), self.account)

    def _cached(self, request, step):
        """The step with its cache lifetime. Once the agent's cache has expired, reads become writes."""
        ttl = step.cache_ttl or _asked_ttl(request.body)
        step = replace(step, cache_ttl=ttl)
        agent = request.session_id, request.agent_id
        own = (r for r in reversed(self.requests) if (r.session_id, r.agent_id) == agent)
        last = request.script and next((r for r in own if r.script and r.status == 200), None)
        if last and request.at - last.at > self.cache_lasts_s[ttl]:
            written = step.cache_write_tokens + step.cache_read_tokens
            return replace(step, cache_write_tokens=written, cache_read_tokens=0)
        return step

    def _step(self, request):
        steps = self._scripts[request.script] if request.script else []
        if callable(steps):
            return steps(request)
        return steps[request.step] if request.step < len(steps) else None

    def log(self):
        return "\n".join(
            f"{r.at - self.requests[0].at:7.2f}s {r.status} {r.script}[{r.step}] session={r.session_id!s:.8}"
            f" agent={r.agent_id!s:.8} 5h={r.five_hour_pct:.2f} 7d={r.seven_day_pct:.2f} ${r.cost_usd:.4f}"
            f" {r.model} {r.paid_by or 'refused'}{' check' * r.is_check}{' fast' * r.fast}"
            for r in self.requests
        )

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def _asked_ttl(body):
    parts = [body.get("system"), *(message["content"] for message in body["messages"])]
    marks = (block.get("cache_control") for part in parts if isinstance(part, list) for block in part)
    return "1h" if any(mark and mark.get("ttl") == "1h" for mark in marks) else "5m"
