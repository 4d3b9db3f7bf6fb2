"""Readings that mislead must not teach a rate that would open the gate."""

from paced.core.events import Tokens
from paced.core.usage import rates
from tests.core.test_gate import at


def request_pct(gate):
    (account,) = gate.state.accounts.values()
    return rates.points(account.rates, "five_hour", {"m": Tokens(output=4000)})


def climb(gate, from_pct, to_pct):
    for quarter in range(4 * from_pct, 4 * to_pct):
        gate.work("teacher", quarter // 4, 20)


def test_a_reading_that_sticks_does_not_make_a_known_model_look_free():
    gate = at(40)
    for _ in range(60):
        gate.work("teacher", 40, 20)
    assert request_pct(gate) > 0.125
