"""The networks.

Shapes: B sentences, N hypotheses, S source tokens, T target tokens,
D width, H heads, L layers, V target vocabulary.
"""
