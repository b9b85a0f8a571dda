# Sutskever et al. 2014 at full size, with their SGD schedule
# "Sequence to Sequence Learning with Neural Networks". It has the paper's 384M parameters on data prepared with
# --bpe-merges 0 --vocab-size 160000 80000. Its one departure: each decoder layer has torch's second bias.
model:
  encoder: forward
  decoder: plain
  width: 1000
  encoder_layers: 4
  decoder_layers: 4
  init_range: 0.08
  encoder_shortcut: false
  heads: 1
  tie_output: false
training:
  optimizer: sgd
  learning_rate: 0.7
  muon_learning_rate: 0.006
  weight_decay: 0
  warmup_steps: 0
  # Halved five times over the last third: in 7.5 epochs, that is every half epoch after the fifth.
  schedule: halving
  decay_from: 0.6666666666666666
  batch_size: 128
  batch_unit: sentences
  clip_norm: 5
  label_smoothing: 0
  softmax_sample: null
  large_tables_by_row: false
  copy_lessons: 0
  dropout: 0
  dropout_ramp_epochs: 0
  validations: 15
augmentation:
  joined: 0
  fragments: 0
  placeholders: 0
  case: 0
  final_punctuation: 0
budget:
  epochs: 7.5
