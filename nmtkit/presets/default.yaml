# An attentive LSTM, chosen for the best BLEU for the time spent
# What is `auto` follows from the corpus, the budget and the machine.
model:
  encoder: bidirectional
  decoder: attentive
  width: auto
  encoder_layers: auto
  decoder_layers: 2
  encoder_shortcut: true
  heads: 4
  tie_output: true
training:
  optimizer: muon
  learning_rate: 0.01
  muon_learning_rate: auto
  weight_decay: auto
  schedule: linear
  warmup_steps: 10
  decay_from: 0.3
  batch_size: auto
  batch_unit: tokens
  clip_norm: 1
  label_smoothing: 0.1
  softmax_sample: auto
  large_tables_by_row: true
  copy_lessons: 0.04
  dropout: 0.25
  dropout_ramp_epochs: 12
augmentation:
  joined: 0.02
  fragments: 0.05
  placeholders: 0.05
  case: 0.02
  final_punctuation: 0.02
