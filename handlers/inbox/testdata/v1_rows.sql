-- Group billing, topic orders, id orders:0:1:1700000000000.
INSERT INTO keyrail_inbox VALUES ('c6f097822ed4a71a0a69619aea6b96a1', '2999-01-01Z');
