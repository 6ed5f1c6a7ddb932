"""Feature encoding of request contexts, and a linear model of each arm's reward."""
