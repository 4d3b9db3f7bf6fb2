"""What `paced top` and `paced history` draw."""
