"""What an account's past windows of one kind say about the next: how fast they burned, and when.

The rhythm makes time uneven. An hour in which this user usually spends double counts as two, and an hour of
sleep as almost none, so a rate per *usual second* can be carried across nights and weekends. The rhythm is
believed only as far as it has foretold the weeks since.
"""

from paced.core.state import Habit
from paced.core.usage.curve import Curve
from paced.core.windows import FIVE_HOUR, LENGTH_S, WEEK_S, Window

SLOT_S = 3 * 3600
SLOTS = 7 * 86400 // SLOT_S  # counted from the epoch, so no time zone is needed
KEPT = 0.85  # past windows keep this share of their weight each time another ends
SHORTEST_SHARE = 0.2  # a window is taken to have lasted at least this share of its length
LATE_SHARE = 0.3  # most people spend this share of a five-hour window's use in its second half
STAMINA_GAIN = 3
STAMINA_DOUBT_S = 10 * 3600  # with this much of the past seen, it is half believed
RHYTHM_GAIN = 0.35  # how far one week moves the rhythm
TELLING_PCT = 10  # a week that used less moves it less
LAST_SHARE = 0.2  # the last week alone decides this share of the usual week
ORDINARY_PCT, ORDINARY_WEEKS = 42.0, 2.0  # the week that is assumed, and how many real ones it counts for


def observe(habit: Habit, window: Window, rise_pct: float, since_at: float, now: float) -> None:
    """Learn from a fresh reading, `rise_pct` above the one at `since_at`. The rise is spread over the gap."""
    if window.name == FIVE_HOUR or rise_pct <= 0:
        return
    habit.week_pct = habit.week_pct or [0.0] * SLOTS
    since_at = min(max(since_at, now - SLOTS * SLOT_S), now - 1)
    for slot in range(int(since_at // SLOT_S), int(now // SLOT_S) + 1):
        overlap_s = min(now, (slot + 1) * SLOT_S) - max(since_at, slot * SLOT_S)
        risen_pct = habit.week_pct[slot % SLOTS] + rise_pct * overlap_s / (now - since_at)
        habit.week_pct[slot % SLOTS] = round(risen_pct, 3)


def close(habit: Habit, window: Window, now: float, agents_pct: float = 0.0) -> None:
    """Learn from a window that has ended, leaving out the points that agents used."""
    used_pct = max(0.0, window.used_pct - agents_pct)
    if any(habit.week_pct):
        _learn_rhythm(habit, used_pct)
    if window.dropped_at is None:  # after a drop, the figure is no longer what the window used
        length_s = LENGTH_S[window.name]
        # Someone who leaves a five-hour window has ended it, whereas the quiet days of a week are part of it.
        to_at = min(window.seen_at if window.name == FIVE_HOUR else now, window.ends_at, now)
        lasted_s = usual_s(habit, window.ends_at - length_s, to_at)
        habit.past_pct, habit.last_pct = KEPT * habit.past_pct + used_pct, used_pct
        late_pct = Curve(window).rise_pct(window.ends_at - length_s / 2, window.ends_at)
        habit.late_pct = KEPT * habit.late_pct + late_pct
        habit.past_s = KEPT * habit.past_s + max(lasted_s, SHORTEST_SHARE * length_s)


def week_pct(habit: Habit) -> float:
    """What the person usually uses of a week. A few weeks say little, so it leans towards an ordinary one."""
    mean_pct = (habit.past_pct + ORDINARY_WEEKS * ORDINARY_PCT) / (habit.past_s / WEEK_S + ORDINARY_WEEKS)
    return mean_pct if habit.last_pct is None else mean_pct + LAST_SHARE * (habit.last_pct - mean_pct)


def stamina(habit: Habit) -> float:
    """Over 1 for a user who works five-hour windows to their end, under 1 for one who leaves early."""
    if not habit.past_pct:
        return 1.0
    belief = habit.past_s / (habit.past_s + STAMINA_DOUBT_S)
    late_share = min(2 * LATE_SHARE, habit.late_pct / habit.past_pct)
    return 1 + STAMINA_GAIN * belief * (late_share - LATE_SHARE)


def usual_s(habit: Habit, from_at: float, to_at: float) -> float:
    """The time between two moments, each second weighted by how busy it usually is."""
    if habit.hours:
        first_at = habit.hours[0][0]
        return WEEK_S * _worked_s(habit, from_at, to_at) / _worked_s(habit, first_at, first_at + WEEK_S)
    if not habit.rhythm:
        return to_at - from_at
    rhythmic_s = _usual_clock(habit.rhythm, to_at) - _usual_clock(habit.rhythm, from_at)
    return habit.belief * rhythmic_s + (1 - habit.belief) * (to_at - from_at)


def _worked_s(habit: Habit, from_at: float, to_at: float) -> float:
    return sum(max(0.0, min(end_at, to_at) - max(start_at, from_at)) for start_at, end_at in habit.hours)


def _usual_clock(rhythm: list[float], at: float) -> float:
    slots, into_s = divmod(at, SLOT_S)
    weeks, slot = divmod(int(slots), SLOTS)
    return (weeks * sum(rhythm) + sum(rhythm[:slot])) * SLOT_S + rhythm[slot] * into_s


def _learn_rhythm(habit: Habit, used_pct: float) -> None:
    seen_pct = sum(habit.week_pct)
    # Use from before the first reading could have come at any time.
    total_pct = max(used_pct, seen_pct)
    step = RHYTHM_GAIN / max(total_pct, TELLING_PCT)
    if habit.rhythm:
        foretold = sum(
            min(old / SLOTS, pct / seen_pct) for old, pct in zip(habit.rhythm, habit.week_pct, strict=True)
        )
        habit.belief = round(habit.belief + step * total_pct * (foretold - habit.belief), 3)
    habit.rhythm = [
        max(0.01, round(old + step * (SLOTS * pct + total_pct - seen_pct - old * total_pct), 3))
        for old, pct in zip(habit.rhythm or [1.0] * SLOTS, habit.week_pct, strict=True)
    ]
    habit.week_pct = []
