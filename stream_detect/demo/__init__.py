"""Generated traffic with planted faults, through a broker and the real service."""
