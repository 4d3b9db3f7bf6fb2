"""Every decision that paced makes, with no I/O and no clock."""
