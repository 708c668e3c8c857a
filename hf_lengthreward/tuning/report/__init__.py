"""One page that says which setting to use, with its evidence. Needs the `report` extra."""
