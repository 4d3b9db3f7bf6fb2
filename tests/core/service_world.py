"""The mock's own account, on a clock that the test moves, behind a stand-in for the mod."""

import itertools
from dataclasses import dataclass
from email.utils import formatdate
from types import SimpleNamespace

from tests.core.desk import HEADLESS, Desk, _iso
from tests.harness import account as mock_account
from tests.harness.scripts import Step
from tests.harness.shapes import PREFIX

SONNET, FABLE, HAIKU = "claude-sonnet-5", "claude-fable-5", "claude-haiku-4-5"
SEEING = ["probe", "check", "headers"]
PATIENT = HEADLESS | {"PACED_MAX_WAIT": "8d"}


@dataclass
class Sent:
    at: float
    session: str
    model: str
    is_check: bool
    paid_by: str | None
    headers: dict


class Service(Desk):
    """`garble` changes each response's headers on their way. With `is_blind`, the mod sees none."""

    def __init__(self, monkeypatch, **config):
        super().__init__(**config)
        self.true_offset_s = 0.0  # from this machine's clock to the true time
        monkeypatch.setattr(mock_account, "time", SimpleNamespace(time=lambda: self.now + self.true_offset_s))
        self.account, self.sent, self.is_blind = mock_account.Account(), [], False
        self.garble = lambda headers, is_check: headers
        self._requests, self._numbers = {}, itertools.count()

    def _serve(self, session, model, account, is_check=False, fast=False):
        request = SimpleNamespace(model=model, script=not is_check, is_check=is_check, fast=fast)
        charge = account.charge(request, Step(), 0.1)
        date = {"date": formatdate(self.now + self.true_offset_s + account.clock_offset_s, usegmt=True)}
        headers = self.garble(charge.headers | date, is_check)
        self.sent.append(Sent(self.now, session, model, is_check, charge.paid_by, headers))
        self.now += 1
        status = charge.refusal.status if charge.refusal else 200
        return {"status": status, "headers": headers, "fast": fast}

    def send(self, session, model=SONNET, env=PATIENT, account=None, fast=False, traits=()):
        """One request as the mod makes it, or as far as it gets. Returns "go", "refused", "stop" or why it waits."""
        account = account or self.account
        about = {"session": session, "traits": [*(["probe"] if self.is_blind else SEEING), *traits]}
        request = self._requests.setdefault(session, f"r{next(self._numbers)}")
        usage = {"cost": {"usd": self.costs.setdefault(session, 0.0)}}
        for _ in range(5):
            self.answer = answer = self.call("admit", env, **about, request=request, model=model, usage=usage)
            if answer["check"]:
                response = self._serve(session, HAIKU, account, is_check=True)
                self.call("checked", env, **about, response=response, duration_s=1)
            elif answer["reason"] == "queue":
                self.now += 2
            else:
                break
        if answer["action"] != "go":
            return answer["reason"] if answer["action"] == "wait" else "stop"
        del self._requests[session]
        response = self._serve(session, model, account, fast=fast)
        is_served = response["status"] == 200
        self.costs[session] += 0.1 * is_served
        listed = [] if "ANTHROPIC_API_KEY" in env else self._listed(response["headers"])
        self.told = self.call(
            "report", env, **about, request=request, model=model, duration_s=1, continues=True,
            usage={"cost": {"usd": self.costs[session]}, "rateLimits": listed},
            tokens={"output_tokens": 1000} if is_served else None,
            refused=response["status"] == 429 and response["headers"].get(f"{PREFIX}status") == "rejected",
            response=None if self.is_blind else response,
        )  # fmt: skip
        return "go" if is_served else "refused"

    def _listed(self, headers):
        """The windows that Claude Code lists after this response."""
        found = []
        for kind, short in (("five_hour", "5h"), ("seven_day", "7d")):
            used, reset = (headers.get(f"{PREFIX}{short}-{each}", "") for each in ("utilization", "reset"))
            if used.replace(".", "").isdigit() and reset.isdigit() and int(reset) > self.now:
                found.append(
                    {"kind": kind, "percentUsed": min(100, 100 * float(used)), "resetsAt": _iso(int(reset))}
                )
        return found

    def prime(self, five_hour_pct=None, **more):
        if five_hour_pct is not None:
            self.account.five_hour.used_pct = five_hour_pct
        assert self.send("person", env={"PACED_PRIORITY": "foreground"}, **more) == "go"

    def keep_sending(self, sessions, seconds, stride_s=300, **more):
        """Each session asks once in a stride. Returns their last answers."""
        until_at, answers = self.now + seconds, []
        while self.now < until_at:
            answers = [self.send(each, **more) for each in sessions]
            self.now += stride_s
        return answers

    def paid(self, since=0):
        return [each for each in self.sent[since:] if each.paid_by == "credits"]
