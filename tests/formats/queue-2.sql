BEGIN TRANSACTION;
CREATE TABLE jobs (
    id TEXT PRIMARY KEY, place INTEGER NOT NULL, live INTEGER NOT NULL, awaits_user INTEGER NOT NULL,
    changed_at REAL NOT NULL, record TEXT NOT NULL);
INSERT INTO "jobs" VALUES('0a1b2c3d',1,1,0,1800000004.0,'{"id":"0a1b2c3d","state":"held","stage":"work","why":{"cause":"budget","detail":"the pool is spent","text":"Some output","cure":["--budget","$1.00"],"empty_pool":["night","$5.00"]},"queued":true,"name":"Fix it","pid":4194400,"added_at":1799999991.0,"started_at":1800000003.0,"changed_at":1800000004.0,"noted_at":1800000005.0,"due_at":1800000006.0,"held_in":["five_hour",91.0],"orders":{"folder":"/home/user/shop/api","project":"/home/user/shop","terms":{"PACED_PRIORITY":"idle"},"account":{"PACED_ACCOUNT":"work"},"logins":["ANTHROPIC_BASE_URL"],"is_claude":true,"is_stored":false,"model":"sonnet","after":["99999999"],"setup":"uv sync","verify":"pytest -q","timeout_s":7200.0,"silence_s":900.0,"not_before_at":1799999995.0,"every_s":86400.0,"max_resumes":5,"grace_s":120.0,"handoff":"/home/user/notes.md","task":"00ff/11ee"},"talk":{"session":"s1","sessions":["s1"],"begun":true,"joined_at":1800000000.0,"judged_from_at":1800000001.0,"asked_at":1800000002.0,"answered_at":1800000003.0,"responses":4,"wrapping_up":true,"message":{"kind":"reply","text":"Keep it"}},"counts":{"tries":3,"interruptions":2,"rounds":1,"timed_from_s":30.0,"outage":[1800000000.0,1800000001.0],"resumes":1},"tree":{"repository":"/home/user/shop","path":"/home/user/tree","branch":"paced/fix-it-0a1b2c3d","inside":"api","target":"main","base":"abc123","made":true,"head":"def456","diff":{"files":3,"added":120,"removed":4,"uncommitted":true},"is_behind":true},"cost":{"worked_s":60.0,"spend":{"usd":1.5,"five_hour_pts":3.0,"week_pts":0.5,"credits_usd":0.25},"counted":{"s1":{"usd":2.5,"five_hour_pts":5.0,"week_pts":0.75,"credits_usd":0.5}}},"result":{"exit_code":75,"last_message":"Half done","denied":["Bash"],"is_worked":true,"passed_before":true, "passed_in_s": 12.5,"verified":false,"fate":"discarded"}}');
CREATE TABLE recipes (id TEXT PRIMARY KEY, command TEXT NOT NULL, shell INTEGER NOT NULL, input BLOB NOT NULL);
INSERT INTO "recipes" VALUES('0a1b2c3d','["claude","-p","Fix it"]',1,X'5468652073706563');
CREATE TABLE shells (id INTEGER PRIMARY KEY, record TEXT NOT NULL);
INSERT INTO "shells" VALUES(1,'{"salt":"0011223344556677","kept":{"TZ":"UTC"},"digests":{"DATABASE_URL":"8899aabb"}}');
CREATE TABLE switches (id INTEGER PRIMARY KEY, record TEXT NOT NULL);
INSERT INTO "switches" VALUES(1,'{"paused":true,"paused_for":"exit code 1","failure":"error 1","failures":3}');
CREATE INDEX jobs_by_place ON jobs (place);
CREATE INDEX jobs_by_end ON jobs (live, changed_at);
COMMIT;
PRAGMA user_version=2;
