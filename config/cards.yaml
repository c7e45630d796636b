# Card payments: a purchase far above the card's habit, a burst of payments, or a new country.
#   python config/generate.py cards | stream-detect scan - --config config/cards.yaml
# Events are like
#   {"ts": 1798761612.4, "transaction": "t-81", "card": "card-7", "amount": 23.9, "country": "DE"}
name: cards
time: ts

kafka:
  brokers: ${KAFKA_BROKERS:-localhost:9092}
  topic: payments
  alerts: payments.alerts
  keyed_by: card

monitors:
  - name: spending
    key: card # a new card is judged against the other cards until it has a past of its own
    features: [amount]
    categories: [country]
    direction: up # nobody is defrauded by spending less
    emit: events # every odd payment gets its own alert
    include: [transaction]

  # A thief tries a card with many small payments. One alert is enough for all of them.
  - name: pace
    key: card
    features: {recent_payments: count(10m)}
    direction: up
    min_change: 3
    include: [transaction]
