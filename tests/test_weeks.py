"""Weeks of a person and an endless backlog, through the real core."""

import pytest

from paced.simulate import people, weeks
from paced.simulate.weeks import GOVERNORS, Trial


def pooled(trials, governor):
    alone, shared = ([weeks.run(each, govern) for each in trials] for govern in (None, GOVERNORS[governor]))
    return weeks.score(weeks.total(alone), weeks.total(shared))


@pytest.mark.parametrize("ratio", [0.116, 0.22, None])
def test_the_plan_keeps_the_persons_week_where_a_fixed_line_takes_it(ratio):
    trials = [Trial(people.made_up(1, 5, 50), ratio, weeks=3)]
    fixed, background, idle = (pooled(trials, each) for each in ("fixed", "background", "idle"))
    assert fixed.lost > 0.4
    assert background.lost <= 0.05 and background.taken >= 0.93
    assert idle.lost <= 0.01 and idle.taken >= 0.94
