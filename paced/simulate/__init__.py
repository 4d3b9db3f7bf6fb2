"""Seeded fleets run through the real core in virtual time, beside no governor and a plain threshold."""
