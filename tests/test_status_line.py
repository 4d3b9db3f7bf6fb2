import random
import re
import subprocess
import sys
import unicodedata

import pytest
import wcwidth
from msgspec.structs import replace

from paced.core.config import Config
from paced.words.line import Gauge, LineView, badge, demo, render
from paced.words.text import display_width, printable, shorten

VIEW = LineView(
    topic="Migrate billing jobs",
    five_hour=Gauge(42, 56, 7980),
    seven_day=Gauge(71, 56, 266_400),
    context_pct=34,
    model="Sonnet 5.6",
    effort="high",
    verdict="GO",
    working=3,
)
FIVE_HOUR, SEVEN_DAY = "5h ▓▓▓┃░░░ 42%·2h13m", "7d ▓▓▓┃▓░░ 71%·3d2h"
REST = "GO·3 working │ Ctx ▓▓░░░░ 34% │ Sonnet 5.6·high"
FULL = f"Migrate billing jobs │ {FIVE_HOUR} │ {SEVEN_DAY} │ {REST}"
FAMILY = "👨\u200d👩\u200d👧"
SCOTLAND = "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
GRAPHEMES = [*"ab é中文かナ한Ｗｶ🚀", FAMILY, SCOTLAND, "🇹🇼", "👍🏽", "❤\ufe0f", "1\ufe0f\u20e3", "e\u0301"]
HOSTILE = ["\x1b[2J", "\x1b]0;x\x07", "\x1b", "\x9b", "\n", "\r", "\x00", "\u202e", "\u2028", "\ud83d"]


def line(view=VIEW, columns=None, colour=False, **settings):
    return render(view, Config(**settings), columns, colour)


def uncoloured(text):
    return re.sub(r"\x1b\[[\d;]+m", "", text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\x1b[31mb\x1b[0m\x9b2Jc", "abc"),
        ("a\x1b]0;title\x07b\x1b]52;c;AAAA\x1b\\c\x1bPq\x9cd", "abcd"),
        ("\x1b]8;;file:///x\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("a\x1b]0;never ended", "a0;never ended"),
        ("a\x1bcb\x1b", "ab"),
        ("a\x00\x07\x08\x7f\x9fb", "ab"),
        ("a\u202eb\u2066c\u200fd\u061c", "abcd"),
        (" a\r\n\tb\u2028c\u2029d\x85e  ", "a b c d e"),
        ("a\ud83db", "ab"),
        (f"{FAMILY} {SCOTLAND} ❤\ufe0f می\u200cروم", f"{FAMILY} {SCOTLAND} ❤\ufe0f می\u200cروم"),
        ("[31m 100% {x} $(id)", "[31m 100% {x} $(id)"),
    ],
)
def test_printable_keeps_the_words_and_nothing_that_acts_on_a_terminal(text, expected):
    assert printable(text) == expected


def test_no_control_character_is_printable():
    kept = printable("".join(map(chr, range(0xFFFF, -1, -1))))
    assert not {unicodedata.category(char) for char in kept} & {"Cc", "Cs", "Zl", "Zp"}
    overrides = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
    assert not {unicodedata.bidirectional(char) for char in kept} & overrides


def test_every_character_is_as_wide_as_wcwidth_says():
    chars = [char for char in map(chr, range(0x10000)) if printable(char)]
    assert [char for char in chars if display_width(char) != wcwidth.wcswidth(char)] == []


@pytest.mark.parametrize(
    ("text", "columns", "expected"),
    [
        ("abcdef", 6, "abcdef"),
        ("abcdef", 5, "abcd…"),
        ("abc def", 5, "abc…"),
        ("abc", 1, "…"),
        ("abc", 0, ""),
        ("中文字", 6, "中文字"),
        ("中文字", 5, "中文…"),
        ("中文字", 4, "中…"),
        (FAMILY * 3, 4, f"{FAMILY}…"),
        ("🇹🇼🇯🇵", 3, "🇹🇼…"),
        ("e\u0301" * 4, 3, "e\u0301e\u0301…"),
    ],
)
def test_shorten_counts_columns_and_cuts_between_graphemes(text, columns, expected):
    assert shorten(text, columns) == expected


def test_width_tables_load_only_for_text_that_needs_them():
    program = """
import sys
from paced.words.line import LineView, demo, render
from paced.core.config import Config
demo(Config(labels="zh"), True)
for topic in "Café — 重構 ログ 한글", "🚀":
    render(LineView(topic=topic), Config(), 80, True)
    print("wcwidth" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-"], input=program.encode(), capture_output=True, timeout=60)
    assert done.stdout.split() == [b"False", b"True"], done.stderr


@pytest.mark.parametrize(
    ("columns", "wrap", "expected"),
    [
        (None, "auto", FULL),
        (len(FULL) + 4, "auto", FULL),
        (len(FULL) + 3, "auto", FULL.replace("jobs", "jo…")),
        (80, "auto", f"Migrate billing jobs │ {FIVE_HOUR} │ {SEVEN_DAY}\n{REST}"),
        (60, "auto", f"Migrate bi… │ {FIVE_HOUR} │ {SEVEN_DAY}\n{REST}"),
        (40, "auto", "Migrate billi…│5h▓▓░░42%·2h13m│GO·×3\n7d▓▓▓░71%·3d2h│Ctx 34%│Sonnet5.6·hi"),
        (80, "never", "Migrate billing j…│5h▓▓░░42%·2h13m│7d▓▓▓░71%·3d2h│GO·×3│Ctx 34%│Sonnet5.6·hi"),
        (60, "never", "Migrate billing j…│5h 42%│7d 71%│GO│Ctx 34%│Sonnet5.6·hi"),
        (30, "never", "5h 42%│7d 71%│GO│Ctx 34%"),
        (17, "never", "5h 42%│7d 71%"),
        (10, "never", "7d 71%"),
        (9, "never", ""),
    ],
)
def test_the_line_gives_up_detail_in_steps(columns, wrap, expected):
    assert line(columns=columns, wrap=wrap) == expected


def test_the_week_moves_down_before_the_first_row_is_compacted():
    assert line(columns=60, display="number").split("\n") == [
        "Migrate billing… │ 5h 42% t56%·2h13m left │ GO·3 working",
        "7d 71% t56%·3d2h left │ Ctx 34% │ Sonnet 5.6·high",
    ]


def test_width_overrides_the_terminal_and_the_margin_comes_off_it():
    assert line(columns=200, width=60) == line(width=60) == line(columns=76, margin=20) == line(columns=60)


@pytest.mark.parametrize(
    ("tier", "part"), [("full", FIVE_HOUR), ("compact", "5h▓▓░░42%·2h13m"), ("minimal", "5h 42%│")]
)
@pytest.mark.parametrize("columns", [None, 200, 60])
def test_a_pinned_tier_is_kept_on_one_row(tier, part, columns):
    shown = line(columns=columns, tier=tier)
    assert part in shown
    assert "\n" not in shown


@pytest.mark.parametrize(
    ("setting", "part"),
    [("topic", "Migrate billing jobs │ "), ("context", " │ Ctx ▓▓░░░░ 34%"), ("model", " │ Sonnet 5.6·high")],
)
def test_a_segment_can_be_turned_off(setting, part):
    assert line(**{setting: False}) == FULL.replace(part, "")


def test_topic_and_bar_take_their_configured_widths():
    assert line(topic_chars=6, bar_width=10).startswith("Migra… │ 5h ▓▓▓▓░░┃░░░░ 42%")


def test_unknown_is_left_out_and_zero_is_shown():
    assert line(LineView()) == ""
    assert line(LineView(topic="project", model="Sonnet 5.6")) == "project │ Sonnet 5.6"
    assert line(LineView(five_hour=Gauge(0), context_pct=0), display="number") == "5h 0% │ Ctx 0%"


@pytest.mark.parametrize(
    ("used", "shown"), [(12.3, 12), (12.5, 13), (99.5, 99), (99.99, 99), (100, 100), (106, 100)]
)
def test_only_a_full_window_shows_100(used, shown):
    assert line(LineView(five_hour=Gauge(used)), tier="minimal") == f"5h {shown}%"


@pytest.mark.parametrize(
    ("elapsed", "bar"), [(0, "┃▓▓▓░░░"), (33, "▓▓┃▓░░░"), (100, "▓▓▓░░░┃"), (None, "▓▓▓░░░")]
)
def test_the_time_marker_hides_no_cell(elapsed, bar):
    assert line(LineView(five_hour=Gauge(50, elapsed))) == f"5h {bar} 50%"


@pytest.mark.parametrize(
    ("left_s", "shown"), [(-5, "<1m"), (59, "<1m"), (3599, "59m"), (3900, "1h05m"), (86_400, "1d0h")]
)
def test_time_left_is_in_its_two_largest_units(left_s, shown):
    assert line(LineView(five_hour=Gauge(1, None, left_s)), display="number") == f"5h 1%·{shown} left"


@pytest.mark.parametrize(("used", "code"), [(69, 32), (70, 33), (89, 33), (90, 31)])
def test_colours_change_at_70_and_90(used, code):
    assert (
        line(LineView(five_hour=Gauge(used)), colour=True, tier="minimal") == f"5h \x1b[{code}m{used}%\x1b[0m"
    )


def test_a_stale_reading_is_marked_without_colour():
    assert line(LineView(five_hour=Gauge(42, stale=True)), display="number") == "5h ~42%"


def test_chinese_labels_and_titles():
    view = LineView(topic="重構 auth 中介層", five_hour=VIEW.five_hour, held=True, working=2)
    assert (
        line(view, labels="zh", display="number") == "重構auth中介層 │ 5h 42% 時56%·剩2h13m │ 暫停·2個執行中"
    )
    assert line(LineView(topic="로그인 수정")) == "로그인 수정"


def test_the_line_says_what_paced_is_doing():
    view = LineView(verdict="PACE", in_reserve=True, working=2, budget="$1.60 left", offline=True)
    assert line(view) == "PACE·reserve·2 working·$1.60 left·offline"
    assert line(LineView(held=True, held_for_s=4320, in_reserve=True)) == "HELD 1h12m"


@pytest.mark.parametrize("settings", [{}, {"wrap": "never"}, {"tier": "full"}, {"tier": "minimal"}])
def test_a_hold_is_the_last_thing_to_go(settings):
    held = replace(VIEW, held=True, held_for_s=4320)
    assert [columns for columns in range(8, 160) if "HELD" not in line(held, columns, **settings)] == []


def test_the_badge_shows_only_a_hold_or_the_reserve():
    held = replace(VIEW, held=True, held_for_s=4320)
    assert badge(VIEW, Config(), True) == ""
    assert badge(held, Config(), False) == "paced: HELD 1h12m"
    assert badge(replace(held, held_for_s=None), Config(), False) == "paced: HELD"
    assert badge(replace(VIEW, in_reserve=True), Config(), False) == "paced: reserve"
    assert badge(held, Config(badge=False), True) == ""


def test_the_demo_shows_both_displays_and_a_hold():
    shown = demo(Config(), False)
    for part in (FULL, "5h 42% t56%", "5h▓▓░░42%", "PACE·HELD", "paced: HELD"):
        assert part in shown
    assert uncoloured(demo(Config(), True)) == shown != demo(Config(), True)


def random_case(rng):
    def maybe(value):
        return value if rng.random() < 0.85 else None

    def text(most):
        return maybe("".join(rng.choices(GRAPHEMES * 2 + HOSTILE, k=rng.randrange(most))))

    def flag():
        return rng.random() < 0.3

    def gauge():
        return maybe(
            Gauge(rng.randrange(101), maybe(rng.uniform(0, 100)), maybe(rng.uniform(0, 6e5)), flag())
        )

    view = LineView(
        topic=text(60),
        five_hour=gauge(),
        seven_day=gauge(),
        context_pct=maybe(rng.randrange(101)),
        model=text(20),
        effort=text(4),
        verdict=maybe(rng.choice(["GO", "PACE", "STOP"])),
        held=flag(),
        held_for_s=maybe(rng.uniform(0, 6e5)),
        in_reserve=flag(),
        working=rng.randrange(120),
        budget=text(6),
        offline=flag(),
    )
    config = Config(
        display=rng.choice(["bar", "number"]),
        labels=rng.choice(["en", "zh"]),
        topic_chars=rng.randint(4, 60),
        bar_width=rng.randint(2, 40),
        tier=rng.choice(["auto", "auto", "auto", "full", "compact", "minimal"]),
        wrap=rng.choice(["auto", "never"]),
        margin=rng.randrange(10),
    )
    return view, config, rng.randrange(rng.choice([40, 200]))


def test_any_line_fits_is_inert_and_keeps_its_figures_whole():
    for seed in range(3000):
        view, config, columns = random_case(random.Random(seed))
        shown = render(view, config, columns, False)
        rows = shown.split("\n")
        room = max(0, columns - config.margin)
        assert len(rows) <= (2 if config.wrap == config.tier == "auto" else 1), seed
        assert all(0 <= wcwidth.wcswidth(row) <= room for row in rows), seed
        assert all(printable(row) == row for row in rows), seed
        assert uncoloured(render(view, config, columns, True)) == shown, seed
        used = [gauge.used_pct for gauge in (view.five_hour, view.seven_day) if gauge]
        figures = [int(figure) for figure in re.findall(r"(?<![t時\d])(\d+)%", shown)]
        assert set(figures) <= {*used, view.context_pct}, seed
        if used and room >= len("5h ~100%") and not view.held:
            assert max(used) in figures, seed
