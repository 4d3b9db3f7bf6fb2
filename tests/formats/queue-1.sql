BEGIN TRANSACTION;
CREATE TABLE commands (id TEXT PRIMARY KEY, words TEXT NOT NULL);
INSERT INTO "commands" VALUES('0a1b2c3d','["claude", "-p", "Fix it"]');
CREATE TABLE jobs (
    id TEXT PRIMARY KEY, place INTEGER NOT NULL, live INTEGER NOT NULL, changed_at REAL NOT NULL,
    record TEXT NOT NULL);
INSERT INTO "jobs" VALUES('0a1b2c3d',1,1,1800000004.0,'{"id": "0a1b2c3d", "state": "held", "queued": true, "name": "Fix it", "cause": "hold", "detail": "the window is full","empty_pool":"night", "folder": "/home/user/shop", "terms": {"PACED_PRIORITY": "idle"}, "variables": {"TZ": "UTC"}, "logins": ["ANTHROPIC_BASE_URL"], "after": ["99999999"], "worktree": {"repository": "/home/user/shop", "path": "/home/user/tree", "branch": "paced/fix-it-0a1b2c3d", "base": "abc123", "made": true}, "max_resumes": 5, "grace_s": 120.0, "handoff": "/home/user/notes.md", "resumable": true, "session": "s1", "sessions": ["s1"], "begun": true, "joined_at": 1800000000.0, "judged_from_at": 1800000001.0, "responses": 4, "wrapping_up": true, "resumes": 1, "interruptions": 2, "kept": true, "pid": 4194400, "process": [4194401, 1800000002.0], "cancelling": true, "exit_code": 75, "added_at": 1799999991.0, "started_at": 1800000003.0, "changed_at": 1800000004.0, "noted_at": 1800000005.0, "due_at": 1800000006.0, "held_in": ["five_hour", 91.0], "worked_s": 60.0, "spend": {"usd": 1.5, "five_hour_pts": 3.0, "week_pts": 0.5}, "counted": {"s1": {"usd": 2.5, "five_hour_pts": 5.0, "week_pts": 0.75}}, "last_message": "Half done", "log": "/home/user/0a1b2c3d.log"}');
CREATE TABLE switches (id INTEGER PRIMARY KEY, record TEXT NOT NULL);
INSERT INTO "switches" VALUES(1,'{"paused": true, "paused_for": "exit code 1", "failure": "error 1", "failures": 3}');
CREATE INDEX jobs_by_place ON jobs (place);
COMMIT;
PRAGMA user_version=1;
