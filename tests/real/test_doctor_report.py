"""What `paced doctor --report` prints can be posted."""

import re

from tests.harness import wait_until
from tests.queue.desk import Desk
from tests.real.scenes import prime, set_up, status, wait_for_holds, work


def test_the_report_has_no_prompt_path_account_name_or_id(lab):
    lab.env["PACED_ACCOUNT"] = "hush-account"
    lab.account.extra_headers = {"novel-tenant": "hush-tenant", "novel-status": "allowed"}
    prime(set_up(lab, 'notify_command = "/hush/notifier"'), 91)
    lab.headless(f"hush-prompt {work(lab, 2)}", env={"PACED_PRIORITY": "background"})
    wait_for_holds(lab)
    lab.run(["claude", "-p", "hush-prompt"], env={"PACED_POOL": "hush-pool"}, check=False)
    desk, folder = Desk(lab), lab.home / "hush-folder"
    folder.mkdir()
    job_id = desk.script("true", "--at", "23h", "--name", "hush-job", cwd=folder)
    folder.rmdir()
    lab.configure('work_hours = "hush-hours"')
    found = wait_until(lambda: (now := status(lab))["daemon"]["config_error"] and now, "the bad setting")
    assert lab.run(["paced", "doctor"], check=False).stdout.count("hush") >= 3

    text = wait_until(
        lambda: "stop, no_pool" in (said := lab.run(["paced", "doctor", "--report"]).stdout) and said
    )
    ids = [job_id, found["account"], *(each["id"] for each in found["sessions"])]
    assert not re.search("|".join(["hush", "/", *(re.escape(each[:6]) for each in ids)]), text)
    assert re.search(r"Claude Code \d+\.\d+\.\d+\n", text) and "config: the file is not valid" in text
    assert re.search(r"\n  200 .*5h-utilization.* novel-status=allowed novel-tenant ", text)
    assert re.search(r"session 1: hold, reserve, five_hour", text)
