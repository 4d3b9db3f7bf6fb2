"""Where a window truly stands: its last reading, carried on by the spend that the reading cannot show yet.

Readings are late and, as a rule, whole points rounded down. Tokens are prompt and exact. So readings anchor
the level and teach the rates, and tokens carry the level on from there.
"""

from paced.core.events import Load, Tokens
from paced.core.state import Account, Level, Moment, Rates, SpendSoFar, Ticket
from paced.core.usage import rates
from paced.core.windows import GAP_S, KINDS, WindowName

LEAP_PCT = 3.0
LONGEST_PCT = 10.0  # a stretch goes on until it can teach something, or is this long
OUT_NOISE = 1.5  # how far one request's cost strays from the mean
REQUEST_NOISE = 0.3  # how far one request's points stray from what its tokens suggest
MOST_GROWTH = 4.0  # of a rate in one lesson, since a leap may be use elsewhere
OUTSIZED = 3.0  # times the mean request
MOST_FALL, KNOWN_DOUBT = 2.0, 0.4  # of a rate that was known this well
DRIFT_PCT = 1.5  # a reading that runs further ahead of the spend already includes requests that were out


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
) -> float:
    """Anchor on a reading whose request began at `before`. Returns the points that local spend cannot explain."""
    level, known = account.levels.setdefault(name, Level(load=before.load)), account.rates
    if not float(used_pct).is_integer():
        level.step_pct = 0.1
    is_lower = used_pct < (level.read_pct or 0.0) and (begun_at or 0.0) < level.read_at
    if is_lower or rates.since(level.load, before.load):
        return 0.0  # a request that began later has already brought its reading
    covered = rates.since(before.load, level.load)
    covered_pct, before_pct = rates.points(known, name, covered), level.read_pct
    # Just after the reading has risen, the truth is within one request of it. Otherwise it is within a step.
    has_risen = before_pct is not None and used_pct > before_pct
    width_pct = (
        min(level.step_pct, (used_pct - (before_pct or 0)) * 0.3 + covered_pct)
        if has_risen
        else level.step_pct
    )
    middle_pct, variance = used_pct + width_pct / 2, width_pct**2 / 12

    finest = next(
        each
        for each in KINDS
        if each == name or (each in account.windows and account.windows[each].is_live(m.now))
    )
    finer = None if finest == name else finest
    unseen_pct: float | None = 0.0
    # A reading may or may not include its own request, so an outsized one neither starts nor ends a stretch.
    is_near = begun_at is not None and begun_at - level.read_at <= GAP_S
    own_size = _mean_size(known, rates.since(account.spending.load, before.load))
    if level.base and is_near and used_pct < 100:
        taught = rates.since(before.load, level.base.load)
        if not finer:
            is_explained = middle_pct - level.base_pct <= 2 * rates.points(known, name, taught) + 1
            rates.count_shown(known, covered if is_explained else taught, is_explained)
        is_outsized = own_size > OUTSIZED * (_mean_size(known, taught) or own_size)
        unseen_pct = None if is_outsized else _teach(account, name, finer, before, middle_pct, variance)
    elif before_pct is not None:
        unseen_pct = max(0.0, used_pct - before_pct - covered_pct)
    if unseen_pct is not None:
        level.base, level.base_pct, level.base_variance = before, middle_pct, variance
        level.base_at = m.now
    if not is_near and own_size > OUTSIZED * (_mean_size(known, account.spending.requests.load) or own_size):
        level.base = None

    carried_pct = level.pct + rates.points(known, name, covered)
    later_pct = rates.points(known, name, rates.since(account.spending.load, before.load))
    least_pct = used_pct
    if before_pct is not None:
        least_pct = max(used_pct - later_pct, min(used_pct, carried_pct + DRIFT_PCT))
    else:
        carried_pct = used_pct
    level.pct = min(max(carried_pct, least_pct), used_pct + level.step_pct)
    level.load, level.read_pct, level.read_at = before.load, used_pct, m.now
    return unseen_pct or 0.0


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
) -> float | None:
    """Learn from the stretch since `level.base`. Returns its unexplained points, or None if it is too short."""
    level = account.levels[name]
    assert level.base
    load = {
        model: tokens
        for model, tokens in rates.since(before.load, level.base.load).items()
        if KINDS[name].covers(model)
    }
    rise_pct, expected_pct = middle_pct - level.base_pct, rates.points(account.rates, name, load)
    if expected_pct <= 0:
        return rise_pct if rise_pct > LEAP_PCT + before.flying else None
    if max(rise_pct + level.step_pct / 2, expected_pct) < 1:
        return None
    # The provider may or may not have counted the requests that were out, so half of them are taken off.
    count, widened = sum(each.requests for each in load.values()), (before.flying - level.base.flying) / 2
    own_pct = rise_pct * count / max(count / 2, count + widened)
    believed_pct = min(own_pct, MOST_GROWTH * expected_pct + 1)
    if rates.doubt(account.rates, name, load) < KNOWN_DOUBT:  # a rate that is too low would open the gate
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
        return None
    # One surprise is put down to use elsewhere. Two in a row, or one on a new model, mean that the rates are wrong.
    insist = level.surprised or any(each not in account.rates.covariance for each in (name, *load))
    fits = (insist or not is_leap) and rates.learn(
        account.rates, name, load, believed_pct, variance, stray, insist, finer
    )
    level.surprised = is_leap or not fits
    if is_leap and insist:
        rates.unsettle(account.rates, [name] if finer else list(load))
    return max(0.0, own_pct - (believed_pct if fits or insist else expected_pct))


def note_overrun(account: Account, ticket: Ticket, tokens: Tokens) -> None:
    """A far dearer request than expected was out when a stretch began, so nobody knows which stretch it raised."""
    overrun = rates.weigh(account.rates, tokens) - ticket.price.expected - ticket.price.margin
    for name, level in account.levels.items():
        is_dear = rates.per_token(account.rates, name, ticket.model) * overrun > level.step_pct / 2
        if is_dear and ticket.granted_at < level.base_at:
            level.base, level.surprised = None, False


def restart(account: Account, name: WindowName, is_replaced: bool) -> None:
    """The window has ended, or has been lowered. It is empty until a reading says otherwise."""
    step_pct = account.levels[name].step_pct if name in account.levels else 1.0
    account.levels[name] = Level(load=account.spending.load, step_pct=step_pct)
    if is_replaced:
        rates.unsettle(account.rates, [name])


def forget(account: Account, names: list[WindowName]) -> None:
    for name in names:
        account.levels.pop(name, None)
