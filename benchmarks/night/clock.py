"""The night's timetable, in hours from 22:00, and how much it is shortened."""

import time

HOUR_S = 30.0
FIRST_RESET_H, SECOND_RESET_H = 3.0, 8.0
RESTART_H, RESTART_BY_H = 3.4, 4.0  # as soon as a task is at work
OUTAGE_H, OUTAGE_ENDS_H = 4.25, 4.25 + 1 / 3
MORNING_H = 10.0  # a whole minute after the reset, since `work_hours` has no seconds


def seconds(hours):
    """A length of the night's time, as a command's argument."""
    return f"{hours * HOUR_S:.0f}"


class Clock:
    def __init__(self, began_at):
        self._began_at = began_at

    def at(self, hour):
        return self._began_at + hour * HOUR_S

    def sleep_until(self, hour):
        left_s = self.at(hour) - time.time()
        assert left_s > 0, "This machine is too slow to keep to the night's timetable."
        time.sleep(left_s)
