"""What a model says: the graph, and the definitions that fill its factors."""
