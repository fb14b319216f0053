CREATE TABLE "keyrail_outbox" (
    seq           bigint      GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id            text        NOT NULL DEFAULT gen_random_uuid()::text,
    topic         text        NOT NULL,
    key           bytea,
    value         bytea,
    header_keys   text[]      NOT NULL DEFAULT '{}',
    header_values bytea[]     NOT NULL DEFAULT '{}',
    created_at    timestamptz NOT NULL DEFAULT now(),
    CHECK (id <> '' AND cardinality(header_keys) = cardinality(header_values) AND array_position(header_keys, NULL) IS NULL)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);
COMMENT ON TABLE "keyrail_outbox" IS 'keyrail outbox version 1';
