"""A scripted stand-in for the Messages API, which records every model request."""

import json
import threading
import time
from dataclasses import dataclass, field

from tests.harness import prices, scripts, wire
from tests.harness.account import Account
from tests.harness.scripts import Step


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

    @property
    def text(self):
        """All that the model was shown, as JSON, to search."""
        return json.dumps([self.body.get("system"), self.body["messages"]], ensure_ascii=False)


class Mock:
    def __init__(self, listener):
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.account = Account()
        self.other_accounts = {}  # by token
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
        """Record and charge a request. Returns it, the step to reply with and the response's headers."""
        session_id, agent_id = headers["x-claude-code-session-id"], headers["x-claude-code-agent-id"]
        request = Request(time.time(), *scripts.place(body), session_id, agent_id, body["model"], body)
        step = self._step(request) or self.default_step
        cost_usd = prices.cost_usd(request.model, step)
        account = self.other_accounts.get(
            headers.get("authorization", "").removeprefix("Bearer "), self.account
        )
        with self._lock:
            served, limit_headers = account.charge(cost_usd, scripted=bool(request.script))
            request.status, request.cost_usd = (200, cost_usd) if served else (429, 0.0)
            request.five_hour_pct = account.five_hour.used_pct
            request.seven_day_pct = account.seven_day.used_pct
            self.requests.append(request)
        return request, step, limit_headers

    def _step(self, request):
        steps = self._scripts[request.script] if request.script else []
        if callable(steps):
            return steps(request)
        return steps[request.step] if request.step < len(steps) else None

    def log(self):
        return "\n".join(
            f"{r.at - self.requests[0].at:7.2f}s {r.status} {r.script}[{r.step}] session={r.session_id!s:.8}"
            f" agent={r.agent_id!s:.8} 5h={r.five_hour_pct:.2f} 7d={r.seven_day_pct:.2f} ${r.cost_usd:.4f}"
            for r in self.requests
        )

    def close(self):
        self._server.shutdown()
        self._server.server_close()
