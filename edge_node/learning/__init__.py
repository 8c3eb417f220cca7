"""Models and recipes: the one part of a gateway that imports torch."""
