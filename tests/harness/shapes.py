"""The limit headers that the real service has been seen to send when credits pay, or are refused.

The shapes are from public captures and reports: 27b-io/anthropic-lb, HermannBjorgvin/Clawdmeter pull 59,
makecindy/cindy 2626, cnighswonger/claude-code-cache-fix pull 121, askalf/dario 7 and CLIProxyAPI 6465.
"""

PREFIX = "anthropic-ratelimit-unified-"
MONTH_LEFT_S = 24 * 86400

BILLED = (
    "windows",  # the windows too, and the full one as the claim
    "no windows",  # fast mode, an account past its limit, or a seat that is billed by use
    "claim only",  # the same, from before the service said `overage-in-use`
    "rejected",  # the windows, and only `status: rejected` on a response that was served
)
REFUSED = ("out of credits", "spend cap")  # the second is a gateway's, and has no claim


def billed(shape, with_windows, now):
    """`with_windows` is what the response would say if the plan had refused it."""
    if shape == "windows":
        return with_windows | _named({"overage-in-use": "true"})
    if shape == "rejected":
        return with_windows | _named({"status": "rejected"})
    in_use = {"overage-in-use": "true"} if shape == "no windows" else {}
    said = {"status": "allowed", "representative-claim": "overage", "overage-status": "allowed"}
    return _named(said | in_use | _month(now) | {"overage-utilization": 0.12, "fallback-percentage": 0.5})


def refused(shape, now):
    said = {
        "representative-claim": "overage",
        "overage-status": "rejected",
        "overage-disabled-reason": "out_of_credits",
    }
    if shape == "spend cap":
        said = {"overage-period": "monthly", "overage-disabled-reason": "org_spend_cap_reached"}
    return _named({"status": "rejected", "overage-utilization": 1} | said | _month(now))


def _month(now):
    return dict.fromkeys(("reset", "overage-reset"), int(now + MONTH_LEFT_S))


def _named(values):
    return {PREFIX + name: str(value) for name, value in values.items()}
