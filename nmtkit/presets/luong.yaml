# Luong et al. 2015: stacked LSTMs, general attention from the current state, input feeding
# "Effective Approaches to Attention-based Neural Machine Translation" has 4 layers of 1,000 cells and 50,000 words a
# side, started uniform within 0.1 and trained by SGD with halving, in batches of 128. This is its global attention.
# Departures: 2 layers of 192; subwords; the default preset's training recipe, with torch's own first weights.
model:
  encoder: forward
  decoder: plain
  width: 192
  encoder_layers: 2
  decoder_layers: 2
  attention: general
  input_feeding: true
  embedding_std: 0.5
  encoder_shortcut: false
  heads: 1
  tie_output: false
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
  joined: 0
  fragments: 0
  placeholders: 0
  case: 0
  final_punctuation: 0
