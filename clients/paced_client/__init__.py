"""The thin client. Scripts use `paced_client.api`; this file stays empty for the hot path."""
