INSERT INTO keyrail_outbox (id, topic, key, value, header_keys, header_values) VALUES
    ('a', 'orders', 'k', '\x00ff', '{h,h,h}', '{x,"",NULL}'),
    ('b', 'orders', '', NULL, '{}', '{}'),
    ('c', 'orders', NULL, '', '{}', '{}');
