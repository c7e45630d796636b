"""From an unknown topic or file to a working configuration: `init` and `check`."""
