"""Every decision paced makes. Standard library only, with no I/O and no clock."""
