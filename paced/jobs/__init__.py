"""Does what `core.jobs` decides, with processes, git and logs. It also holds `paced run`, which jobs build on."""
