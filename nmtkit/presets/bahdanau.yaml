# Bahdanau et al. 2015: a bidirectional GRU, and additive attention from the previous state
# "Neural Machine Translation by Jointly Learning to Align and Translate" has 1,000 hidden units in each direction and
# in the decoder, embeddings of 620, 500 maxout units and 30,000 words a side, trained by Adadelta in batches of 80.
# Departures: all layers are 192 wide, so each direction has 96; the first state is made from both directions, not the
# leftward one alone; reset gates come after their products; subwords; the default preset's training recipe.
model:
  encoder: bidirectional
  decoder: plain
  width: 192
  encoder_layers: 1
  decoder_layers: 1
  encoder_cell: gru
  decoder_cell: gru
  encoder_residual: false
  encoder_norm: false
  dense_bridge: true
  attention: additive
  attend_from: previous
  readout: maxout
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
  dropout: 0.25
  dropout_ramp_epochs: 12
augmentation:
  joined: 0
  fragments: 0
  placeholders: 0
  case: 0
  final_punctuation: 0
