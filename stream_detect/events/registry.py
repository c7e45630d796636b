"""A client of a Confluent-compatible Schema Registry."""


class RegistryUnavailable(Exception):
    """The registry gave no answer about a schema. Decode the same records again later."""
