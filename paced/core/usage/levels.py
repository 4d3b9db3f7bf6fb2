"""Where a window truly stands: its last reading, carried on by the spend that the reading cannot show yet.

Readings are late and, as a rule, whole points rounded down. Tokens are prompt and exact. So readings anchor
the level and teach the rates, and tokens carry the level on from there.
"""

from paced.core.events import Load
from paced.core.state import Account, Level, Moment, Rates, SpendSoFar
from paced.core.usage import rates
from paced.core.windows import GAP_S, KINDS, WindowName

LEAP_PCT = 3.0  # a larger rise with no local spend is use elsewhere
LONGEST_PCT = 10.0  # a stretch goes on until it can teach something, or is this long
OUT_NOISE = 1.5  # how far one request's cost strays from the mean
REQUEST_NOISE = 0.3  # how far one request's points stray from what its tokens suggest
MOST_GROWTH = 4.0  # one lesson may multiply a rate by no more, since a leap may be use elsewhere
OUTSIZED = 3.0  # times the mean request
MOST_FALL, KNOWN_DOUBT = 2.0, 0.4  # one lesson may at most halve a rate that was known this well


def unshown(account: Account, name: WindowName) -> Load:
    level = account.levels.get(name)
    return rates.since(account.spending.load, level.load) if level else {}


def level_pct(account: Account, name: WindowName, standing_pct: float) -> float:
    level = account.levels.get(name)
    if level is None:
        return standing_pct
    return max(standing_pct, level.pct + rates.points(account.rates, name, unshown(account, name)))


def read(
    m: Moment, account: Account, name: WindowName, used_pct: float, begun_at: float | None, before: SpendSoFar
) -> None:
    """Anchor on a reading whose request began at `before`."""
    level, known = account.levels.setdefault(name, Level(load=before.load)), account.rates
    if not float(used_pct).is_integer():
        level.step_pct = 0.1
    is_lower = used_pct < (level.read_pct or 0.0) and (begun_at or 0.0) < level.read_at
    if is_lower or rates.since(level.load, before.load):
        return  # a request that began later has already brought its reading
    covered = rates.since(before.load, level.load)
    covered_pct, before_pct = rates.points(known, name, covered), level.read_pct
    # Just after the reading has risen, the truth is within one request of it. Otherwise it is within a step.
    width_pct = level.step_pct
    if before_pct is not None and used_pct > before_pct:
        width_pct = min(width_pct, (used_pct - before_pct) * 0.3 + covered_pct)
    middle_pct, variance = used_pct + width_pct / 2, width_pct**2 / 12

    finest = next(
        each
        for each in KINDS
        if each == name or (each in account.windows and account.windows[each].is_live(m.now))
    )
    finer = None if finest == name else finest
    # A stretch runs from one reading to a later one. A reading may or may not include its own request, so an
    # outsized request neither starts nor ends a stretch.
    is_near = begun_at is not None and begun_at - level.read_at <= GAP_S
    own_size, starts_stretch = _mean_size(known, rates.since(account.spending.load, before.load)), True
    if level.base and is_near and used_pct < 100:
        taught = rates.since(before.load, level.base.load)
        if not finer:
            is_explained = middle_pct - level.base_pct <= 2 * rates.points(known, name, taught) + 1
            rates.count_shown(known, covered if is_explained else taught, is_explained)
        is_outsized = own_size > OUTSIZED * (_mean_size(known, taught) or own_size)
        starts_stretch = not is_outsized and _teach(account, name, finer, before, middle_pct, variance)
    if starts_stretch:
        level.base, level.base_pct, level.base_variance = before, middle_pct, variance
    if not is_near and own_size > OUTSIZED * (_mean_size(known, account.spending.requests.load) or own_size):
        level.base = None

    carried_pct = used_pct if before_pct is None else level.pct + rates.points(known, name, covered)
    level.pct = min(max(carried_pct, used_pct), used_pct + level.step_pct)
    level.load, level.read_pct, level.read_at = before.load, used_pct, m.now


def _mean_size(known: Rates, load: Load) -> float:
    count = sum([each.requests for each in load.values()])
    return sum([rates.weigh(known, each) for each in load.values()]) / count if count else 0.0


def _teach(
    account: Account,
    name: WindowName,
    finer: WindowName | None,
    before: SpendSoFar,
    middle_pct: float,
    variance: float,
) -> bool:
    """Learn from the stretch since `level.base`. Returns False if it is still too short to end."""
    level = account.levels[name]
    assert level.base
    load = {
        model: tokens
        for model, tokens in rates.since(before.load, level.base.load).items()
        if KINDS[name].covers(model)
    }
    rise_pct, expected_pct = middle_pct - level.base_pct, rates.points(account.rates, name, load)
    if expected_pct <= 0:
        return rise_pct > LEAP_PCT + before.flying
    if max(rise_pct + level.step_pct / 2, expected_pct) < 1:
        return False
    # The provider may or may not have counted the requests that were out, so half of them are taken off.
    count, widened = sum(each.requests for each in load.values()), (before.flying - level.base.flying) / 2
    own_pct = rise_pct * count / max(count / 2, count + widened)
    believed_pct = min(own_pct, MOST_GROWTH * expected_pct + 1)
    if rates.doubt(account.rates, name, load) < KNOWN_DOUBT:  # a reading that sticks would open the gate
        believed_pct = max(believed_pct, expected_pct / MOST_FALL)
    out = max(0, before.flying + level.base.flying - 1.5)
    out_noise = min(OUT_NOISE, account.spending.upper_ratio - 1)
    stray = min(1.0, (widened**2 + out * out_noise**2 + count * REQUEST_NOISE**2) / count**2)
    variance += level.base_variance
    is_telling = (
        stray + variance / max(own_pct, expected_pct) ** 2 <= 2 * rates.doubt(account.rates, name, load) ** 2
    )
    is_leap = own_pct > believed_pct
    is_clear = abs(widened) <= max(0.5, count / 4) or (widened > 0 and own_pct > expected_pct)
    if not (is_leap or (is_clear and (is_telling or expected_pct >= LONGEST_PCT))):
        return False
    # One surprise is put down to use elsewhere. Two in a row, or one on a new model, mean that the rates are wrong.
    insist = level.surprised or any(each not in account.rates.covariance for each in (name, *load))
    fits = (insist or not is_leap) and rates.learn(
        account.rates, name, load, believed_pct, variance, stray, insist, finer
    )
    level.surprised = is_leap or not fits
    if is_leap and insist:
        rates.unsettle(account.rates, [name] if finer else list(load))
    return True


def restart(account: Account, name: WindowName, is_replaced: bool) -> None:
    """The window has ended, or has been lowered. It is empty until a reading says otherwise."""
    step_pct = account.levels[name].step_pct if name in account.levels else 1.0
    account.levels[name] = Level(load=account.spending.load, step_pct=step_pct)
    if is_replaced:
        rates.unsettle(account.rates, [name])


def forget(account: Account, names: list[WindowName]) -> None:
    for name in names:
        account.levels.pop(name, None)
