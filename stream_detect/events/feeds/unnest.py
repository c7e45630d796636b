"""From records to events: one for each item of the arrays along a path."""

from collections.abc import Callable
from typing import NamedTuple

from stream_detect.arrays import Ints
from stream_detect.events.feeds.tree import Nodes, Tree, either


class Unread(NamedTuple):
    """What a feed is given: records as spans of the tree's data. It may add reasons to reject."""

    starts: Ints
    ends: Ints
    reasons: Ints
    roots: Nodes  # of those that a schema has been followed through; the others have none


class FeedEvents(NamedTuple):
    """What a feed makes of records."""

    rows: Ints  # each event's record, in order
    field: Callable[[str], Nodes]  # by path

    def take(self, chosen: Ints) -> "FeedEvents":
        return FeedEvents(self.rows[chosen], lambda path: self.field(path)[chosen])

    def having(self, **fields: Callable[[], Nodes]) -> "FeedEvents":
        """With further fields, each computed only if it is wanted."""
        return FeedEvents(
            self.rows, lambda path: fields[path]() if path in fields else self.field(path)
        )


def unnest(tree: Tree, records: Nodes, path: str, optional: bool = False) -> FeedEvents:
    """A field's path starts at the record, and leads through the event's own item of each array.

    If `optional`, a record that lacks the array is taken for its only item.
    """
    rows, nodes = tree.items(records)
    levels, prefix = {"": nodes}, ""
    for name in filter(None, path.split(".")):
        arrays = tree.get(nodes, name)
        parents, nodes = tree.items(either(arrays, nodes) if optional else arrays)
        prefix += f"{name}."
        rows = rows[parents]
        levels = {prefix: nodes} | {above: each[parents] for above, each in levels.items()}

    def field(path: str) -> Nodes:
        prefix = next(each for each in levels if f"{path}.".startswith(each))
        rest = path[len(prefix) :]
        return tree.get(levels[prefix], rest) if rest else levels[prefix]

    return FeedEvents(rows, field)
