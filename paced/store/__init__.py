"""The files that the daemon and the fallback share: state, inbox, config and a monitor's."""
