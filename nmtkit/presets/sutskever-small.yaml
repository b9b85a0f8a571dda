# Sutskever et al. 2014 for a laptop: stacked LSTMs with no attention
# "Sequence to Sequence Learning with Neural Networks" has 4 layers of 1,000 cells, as the preset `sutskever` does.
# Departures: 2 layers of 256; subwords; the default preset's training recipe, with torch's own first weights.
model:
  encoder: forward
  decoder: plain
  width: 256
  encoder_layers: 2
  decoder_layers: 2
  embedding_std: 0.7  # with no layer norm, small embeddings make for a very slow start
  encoder_shortcut: false
  heads: 1
  tie_output: false
training:
  optimizer: muon
  learning_rate: 0.01
  muon_learning_rate: 0.005
  weight_decay: 0.1
  schedule: linear
  warmup_steps: 10
  decay_from: 0.3
  batch_size: 2048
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
