"""What can be done with any `Predictor`: beam search, sampling, forced decoding and ensembles. It is all NumPy.

Shapes: B sentences, K beam, N hypotheses, S source tokens, T target tokens, V target vocabulary, F input features,
L tokens in a sentence's shortlist.
"""
