import re
from pathlib import Path

import pytest

from paced.core.config import KEYS, ConfigError, parse_config


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"reserve_pct": 140}, "reserve_pct is 140; use 0-99"),
        ({"reserve_pct": True}, "reserve_pct is True; use 0-99"),
        ({"reserve_pct": float("nan")}, "reserve_pct is nan"),
        ({"bar_width": 2.5}, "a whole number"),
        ({"badge": "no"}, "use true or false"),
        ({"display": "bars"}, 'use "bar" or "number"'),
        ({"reserve": 5}, "did you mean reserve_pct?"),
        ({"guard": {"soft_pct": 80}}, "goes at the top level"),
        ({"soft_pct": 95}, "at most hard_pct"),
        ({"folders": {"~/a": "low"}}, "foreground, background, idle"),
        ({"folders": {"badge": False}}, "put settings above [folders]"),
    ],
)
def test_a_bad_setting_is_named_with_what_it_may_be(table, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        parse_config(table)


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    assert [key for key in KEYS if not re.search(rf"`\[?{key}\]?`", manual)] == []
