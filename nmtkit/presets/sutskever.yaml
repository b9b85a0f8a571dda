# Sutskever, Vinyals and Le 2014, "Sequence to Sequence Learning with Neural Networks".
# It has the paper's 384M parameters on data prepared with --bpe-merges 0 --vocab-size 160000 80000.
model:
  encoder: forward
  decoder: plain
  width: 1000
  encoder_layers: 4
  decoder_layers: 4
  init_range: 0.08
training:
  optimizer: sgd
  learning_rate: 0.7
  # Halved five times over the last third: in 7.5 epochs, that is every half epoch after the fifth.
  schedule: halving
  decay_from: 0.6666666666666666
  batch_size: 128
  batch_unit: sentences
  clip_norm: 5
  validations: 15
budget:
  epochs: 7.5
