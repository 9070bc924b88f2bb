"""How a gateway stores deliveries: batching, the spool and backpressure."""
