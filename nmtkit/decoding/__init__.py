"""What can be done with any `Predictor`: search, forced scoring, ensembles.

Shapes: B sentences, K beam, N hypotheses, S source tokens, T target tokens, V target vocabulary.
"""
