CREATE TABLE "keyrail_inbox" (
    digest     uuid        PRIMARY KEY,
    expires_at timestamptz NOT NULL
);
CREATE INDEX ON "keyrail_inbox" (expires_at);
COMMENT ON TABLE "keyrail_inbox" IS 'keyrail inbox version 1';
