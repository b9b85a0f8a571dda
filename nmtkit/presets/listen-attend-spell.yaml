# Chan et al. 2016: a pyramidal encoder over sound, and an attentive decoder that spells
# "Listen, Attend and Spell" has 3 pyramidal layers of 512 over a plain one, 2 decoder layers of 512 whose context is fed
# back, and scheduled sampling, trained by asynchronous SGD. Prepare its data with --characters.
# Departures: a width of 128; no plain layer below the pyramid; residuals and layer norm; the default preset's decoder
# and training recipe.
model:
  encoder: pyramidal
  decoder: attentive
  width: 128
  encoder_layers: 3
  decoder_layers: 2
  encoder_shortcut: false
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
  batch_size: 24
  batch_unit: sentences
  clip_norm: 1
  label_smoothing: 0.1
  softmax_sample: auto
  large_tables_by_row: true
  copy_lessons: 0.04
  dropout: 0.15
  dropout_ramp_epochs: 12
augmentation:
  joined: 0
  fragments: 0
  placeholders: 0
  case: 0
  final_punctuation: 0
