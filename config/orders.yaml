# Orders: an absurd quantity, a total that does not fit the quantity, or an unknown sales channel.
#   python config/generate.py orders | stream-detect scan - --config config/orders.yaml
# Events are like
#   {"ts": 1798761612.4, "order": "o-81", "product": "product-3",
#    "quantity": 2, "total": 58.1, "channel": "web"}
name: orders
time: ts

kafka:
  brokers: ${KAFKA_BROKERS:-localhost:9092}
  topic: orders
  alerts: orders.alerts
  keyed_by: product

monitors:
  - name: orders
    key: product # each product learns how its total goes with its quantity
    features: [quantity, total]
    categories: [channel]
    emit: events
    include: [order]
