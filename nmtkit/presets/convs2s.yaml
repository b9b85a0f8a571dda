# Gehring et al. 2017: gated convolutions, with attention in every decoder layer
# "Convolutional Sequence to Sequence Learning" has, for WMT'14 English-French, 15 layers a side of 512 to 2,048
# channels and embeddings of 512, trained by Nesterov's method with gradients clipped to 0.1.
# Departures: 4 and 3 layers as wide as the embeddings, 160, with no projections between the two; the first weights
# ignore dropout, which starts at 0; the encoder's gradient is not scaled; the default preset's training recipe.
model:
  encoder: convolutional
  decoder: convolutional
  width: 160
  encoder_layers: 4
  decoder_layers: 3
  kernel_width: 3
  embedding_std: 0.1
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
