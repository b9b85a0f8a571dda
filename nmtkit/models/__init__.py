"""The networks.

Shapes: B sentences, N hypotheses (a whole number for each sentence), S source tokens, T target tokens,
D width, H heads, L layers, V target vocabulary.
"""
