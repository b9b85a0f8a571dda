"""Training. `train` sets a run up, `trainer` is the loop, and `step` is one update.

Shapes: B sentences, M target tokens in a batch, S source tokens, T target tokens, D width, V target vocabulary.
"""
