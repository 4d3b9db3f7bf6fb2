"""The same methods with no daemon."""
