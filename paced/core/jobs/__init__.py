"""A job's record (`record`), its life (`life`), and whose turn it is (`turns` and `starts`)."""
