"""The networks, written as their papers' equations.

Speed and precision are applied from outside, by `backends` and `training`. The few tricks that a network needs in
order to run at all on padded batches and beams are in `kernels`.

Shapes: B sentences, N hypotheses, S source tokens, T target tokens, I inputs, D width, H heads, V target vocabulary.
"""
