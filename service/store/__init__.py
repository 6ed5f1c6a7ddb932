"""Tables, connections and queries. No other package builds SQL."""
