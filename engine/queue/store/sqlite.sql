-- The SQLite store's tables. A payload is the record's JSON, after sqlite_file.py's PADDING.

CREATE TABLE IF NOT EXISTS waiting (id INTEGER PRIMARY KEY, chat TEXT, account TEXT, author TEXT, payload TEXT);
CREATE INDEX IF NOT EXISTS waiting_chat ON waiting (chat);

-- Without AUTOINCREMENT a row id would be used again, and a stale commit would pass the fence.
CREATE TABLE IF NOT EXISTS tickets (
    id INTEGER PRIMARY KEY AUTOINCREMENT, chat TEXT UNIQUE, attempt INTEGER DEFAULT 0, claimed REAL DEFAULT 0
);

CREATE TABLE IF NOT EXISTS history (id INTEGER PRIMARY KEY, chat TEXT, author TEXT, at REAL, payload TEXT);
CREATE INDEX IF NOT EXISTS history_chat ON history (chat);
CREATE INDEX IF NOT EXISTS history_at ON history (at);

-- Who has spoken where. It outlasts their exchanges, since later replies may repeat those.
CREATE TABLE IF NOT EXISTS speakers (chat TEXT, author TEXT, at REAL, PRIMARY KEY (chat, author)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS speakers_author ON speakers (author);
CREATE TRIGGER IF NOT EXISTS note_speaker AFTER INSERT ON history BEGIN
    INSERT INTO speakers VALUES (new.chat, new.author, new.at) ON CONFLICT (chat, author) DO UPDATE SET at = new.at;
END;

CREATE TABLE IF NOT EXISTS outbox (
    id INTEGER PRIMARY KEY, chat TEXT, account TEXT, author TEXT, reply_id TEXT, covers INTEGER, payload TEXT
);
CREATE INDEX IF NOT EXISTS outbox_chat ON outbox (chat);

CREATE TABLE IF NOT EXISTS seen (room TEXT, id TEXT, at REAL, PRIMARY KEY (room, id)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS counts (name TEXT PRIMARY KEY, n INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS state (
    tbl TEXT, key TEXT, value TEXT, expiry REAL, seconds REAL, PRIMARY KEY (tbl, key)
) WITHOUT ROWID;

-- Each account's waiting messages and unsent replies, kept up to date so that no limit needs a scan.
CREATE TABLE IF NOT EXISTS held (account TEXT PRIMARY KEY, n INTEGER) WITHOUT ROWID;
CREATE TRIGGER IF NOT EXISTS hold_message AFTER INSERT ON waiting BEGIN
    INSERT INTO held VALUES (new.account, 1) ON CONFLICT (account) DO UPDATE SET n = n + 1;
END;
CREATE TRIGGER IF NOT EXISTS hold_reply AFTER INSERT ON outbox BEGIN
    INSERT INTO held VALUES (new.account, 1) ON CONFLICT (account) DO UPDATE SET n = n + 1;
END;
CREATE TRIGGER IF NOT EXISTS release_message AFTER DELETE ON waiting BEGIN
    UPDATE held SET n = n - 1 WHERE account = old.account;
END;
CREATE TRIGGER IF NOT EXISTS release_reply AFTER DELETE ON outbox BEGIN
    UPDATE held SET n = n - 1 WHERE account = old.account;
END;
