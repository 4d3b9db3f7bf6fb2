"""Advice, as the model receives it."""

from tests.real.scenes import fleet, prime, set_up, status, work

FOREGROUND = {"PACED_PRIORITY": "foreground"}


def last_of_each_subagent(lab):
    return list({each.agent_id: each for each in lab.mock.find(script="work")}.values())


def test_nothing_is_added_to_the_context_while_there_is_room(lab):
    set_up(lab)
    assert lab.headless(fleet(lab, 1, 2)).wait() == 0
    assert not [each for each in lab.mock.requests if "[paced]" in each.text or "[budget]" in each.text]


def test_every_agent_hears_each_band_once(lab):
    set_up(lab)
    lab.account.five_hour.used_pct = 94
    assert lab.headless(fleet(lab, 2, 4), env=FOREGROUND).wait() == 0
    heard = [each.text for each in [*last_of_each_subagent(lab), lab.mock.find(script="fleet")[-1]]]
    assert [text.count("Wrap up:") for text in heard] == [1, 1, 1]
    assert all("5-hour window is at 94%, resets" in text for text in heard)


def test_background_work_is_told_to_checkpoint_and_never_to_stop(lab):
    set_up(lab)
    prime(lab, 86)
    assert lab.headless(work(lab, 3)).wait() == 0
    text = lab.mock.find(script="work")[-1].text
    assert text.count("Checkpoint your progress") == 1
    assert "Wind down" not in text


def test_a_session_on_paid_credits_is_told_so(lab):
    set_up(lab)
    lab.account.five_hour.used_pct, lab.account.paid_credits = 100, True
    run = lab.headless(work(lab, 3), env=FOREGROUND)
    assert run.wait() == 0
    assert run.stderr.count("paid usage credits") == 1
    assert lab.mock.find(script="work")[-1].text.count("spending paid usage credits") == 1
    assert status(lab)["verdict"] == "STOP"
