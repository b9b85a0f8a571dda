# Dai and Le 2015: a sentence is rebuilt from one vector
# "Semi-supervised Sequence Learning" has one LSTM of 512 to 1,024 cells, which both reads and writes. Prepare its data
# with --train-text. Departures: a bidirectional encoder and a decoder of their own, 256 wide; the vector is seen at
# every step; subwords; the default preset's training recipe, with less dropout.
model:
  encoder: bidirectional
  decoder: plain
  width: 256
  encoder_layers: 1
  decoder_layers: 1
  summary_to: both
  dense_bridge: true
  decoder_norm: true
  embedding_std: 0.3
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
  dropout: 0.1
  dropout_ramp_epochs: 12
augmentation:
  joined: 0
  fragments: 0
  placeholders: 0
  case: 0
  final_punctuation: 0
