"""A plant's gateway. Its sub-packages stand in the order that data flows."""
