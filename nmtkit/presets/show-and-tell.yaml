# Vinyals et al. 2015: a picture's vector is an LSTM's first input, and is shown only once
# "Show and Tell: A Neural Image Caption Generator" has GoogLeNet's vectors, and embeddings and an LSTM of 512, trained
# by SGD with a fixed rate. Departures: any network's vectors, made by `nmtkit features`; a width of 256; subwords; the
# default preset's training recipe, with more dropout, as there are few pictures.
model:
  encoder: none
  decoder: plain
  width: 256
  encoder_layers: 1
  decoder_layers: 1
  summary_to: first_input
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
  dropout: 0.4
  dropout_ramp_epochs: 4
augmentation:
  joined: 0
  fragments: 0
  placeholders: 0
  case: 0
  final_punctuation: 0
