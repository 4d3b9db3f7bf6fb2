BEGIN TRANSACTION;
CREATE TABLE holds (
    at REAL NOT NULL, account TEXT, session TEXT NOT NULL, kind TEXT NOT NULL,
    reason TEXT, window TEXT, until_at REAL);
CREATE TABLE points (at REAL NOT NULL, window_id INTEGER NOT NULL, session TEXT, pct REAL NOT NULL);
INSERT INTO "points" VALUES(1767225720.0,1,'a',6.0);
INSERT INTO "points" VALUES(1767225780.0,1,'b',2.0);
INSERT INTO "points" VALUES(1767225720.0,2,'a',3.0);
INSERT INTO "points" VALUES(1767225780.0,2,'b',1.0);
CREATE TABLE readings (
    at REAL NOT NULL, window_id INTEGER NOT NULL, read_pct REAL NOT NULL, standing_pct REAL NOT NULL,
    resets_at REAL NOT NULL, session TEXT, cost_usd REAL);
INSERT INTO "readings" VALUES(1767225600.0,1,0.0,0.0,1767243600.0,'a',0.0);
INSERT INTO "readings" VALUES(1767225720.0,1,6.0,6.0,1767243600.0,'a',3.0);
INSERT INTO "readings" VALUES(1767225780.0,1,8.0,8.0,1767243600.0,'b',1.0);
INSERT INTO "readings" VALUES(1767225600.0,2,0.0,0.0,1767484800.0,'a',0.0);
INSERT INTO "readings" VALUES(1767225720.0,2,3.0,3.0,1767484800.0,'a',3.0);
INSERT INTO "readings" VALUES(1767225780.0,2,4.0,4.0,1767484800.0,'b',1.0);
CREATE TABLE spend (at REAL NOT NULL, account TEXT, session TEXT NOT NULL, usd REAL NOT NULL);
INSERT INTO "spend" VALUES(1767225720.0,'home-6955b900','a',3.0);
INSERT INTO "spend" VALUES(1767225780.0,'home-6955b900','b',1.0);
CREATE TABLE windows (
    id INTEGER PRIMARY KEY, account TEXT NOT NULL, name TEXT NOT NULL, key INTEGER NOT NULL,
    resets_at REAL NOT NULL, first_at REAL NOT NULL, last_at REAL NOT NULL,
    used_pct REAL NOT NULL, peak_pct REAL NOT NULL, UNIQUE (account, name, key));
INSERT INTO "windows" VALUES(1,'home-6955b900','five_hour',1767243600,1767243600.0,1767225600.0,1767225780.0,8.0,8.0);
INSERT INTO "windows" VALUES(2,'home-6955b900','seven_day',1767484800,1767484800.0,1767225600.0,1767225780.0,4.0,4.0);
CREATE INDEX readings_by_window ON readings (window_id, at);
CREATE INDEX readings_by_time ON readings (at);
CREATE INDEX spend_by_time ON spend (at);
CREATE INDEX holds_by_time ON holds (at);
CREATE INDEX points_by_window ON points (window_id, at);
CREATE INDEX points_by_time ON points (at);
COMMIT;
PRAGMA user_version = 2;
