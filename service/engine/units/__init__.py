"""Commands that name a unit and no experiment: events and aliases."""
