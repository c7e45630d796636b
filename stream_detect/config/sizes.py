"""How much a configuration may ask for, and how much memory it gets unless it says."""

MOST_FEATURES = 256  # of a monitor, with its categories: some models grow with their square
# Over all partitions, since one worker may come to hold them all.
MONITOR_BYTES, ALL_MONITORS_BYTES = 5 << 28, 4 << 30
LEAST_BYTES = 1 << 20


def default_memory(monitors: int, partitions: int) -> int:
    """The cap in each partition, for each of so many monitors that set none."""
    return max(min(MONITOR_BYTES, ALL_MONITORS_BYTES // monitors) // partitions, LEAST_BYTES)
