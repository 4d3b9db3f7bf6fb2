-- A history.db of version 1, which every later paced must read. Add a file for a new version; leave this one.
PRAGMA user_version = 1;
CREATE TABLE windows (
    id INTEGER PRIMARY KEY, account TEXT NOT NULL, name TEXT NOT NULL, key INTEGER NOT NULL,
    resets_at REAL NOT NULL, first_at REAL NOT NULL, last_at REAL NOT NULL,
    used_pct REAL NOT NULL, peak_pct REAL NOT NULL, UNIQUE (account, name, key));
CREATE TABLE readings (
    at REAL NOT NULL, window_id INTEGER NOT NULL, read_pct REAL NOT NULL, standing_pct REAL NOT NULL,
    resets_at REAL NOT NULL, session TEXT, cost_usd REAL);
CREATE TABLE spend (at REAL NOT NULL, account TEXT, session TEXT NOT NULL, usd REAL NOT NULL);
CREATE TABLE holds (
    at REAL NOT NULL, account TEXT, session TEXT NOT NULL, kind TEXT NOT NULL,
    reason TEXT, window TEXT, until_at REAL);
CREATE INDEX readings_by_window ON readings (window_id, at);
CREATE INDEX readings_by_time ON readings (at);
CREATE INDEX spend_by_time ON spend (at);
CREATE INDEX holds_by_time ON holds (at);
INSERT INTO windows VALUES
    (1, 'a1b2c3-6955c690', 'five_hour', 1767243600, 1767243600, 1767229200, 1767229270, 88, 88),
    (2, 'a1b2c3-6955c690', 'seven_day', 1767600000, 1767600000, 1767229200, 1767229270, 10, 10);
INSERT INTO readings VALUES
    (1767229200, 1, 80, 80, 1767243600, 'a', 0), (1767229200, 2, 9, 9, 1767600000, 'a', 0),
    (1767229260, 1, 86, 86, 1767243600, 'a', 3), (1767229260, 2, 9, 9, 1767600000, 'a', 3),
    (1767229270, 1, 88, 88, 1767243600, 'b', 1), (1767229270, 2, 10, 10, 1767600000, 'b', 1);
INSERT INTO spend VALUES (1767229260, 'a1b2c3-6955c690', 'a', 3), (1767229270, 'a1b2c3-6955c690', 'b', 1);
INSERT INTO holds VALUES
    (1767229280, 'a1b2c3-6955c690', 'a', 'hold', 'reserve', 'five_hour', 1767243600),
    (1767229290, 'a1b2c3-6955c690', 'b', 'stop', 'budget', NULL, NULL),
    (1767243600, NULL, 'a', 'release', NULL, NULL, NULL);
