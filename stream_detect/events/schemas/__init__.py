"""Records whose schema is in a registry: their frames, Avro and Protobuf."""
