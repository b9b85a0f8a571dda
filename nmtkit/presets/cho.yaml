# Cho et al. 2014: GRUs, with one summary of the source at every step
# "Learning Phrase Representations using RNN Encoder-Decoder for Statistical Machine Translation" has 1,000 hidden
# units, embeddings of 100, 500 maxout units and 15,000 words a side, trained by Adadelta in batches of 64 phrases.
# Departures: all layers are 256 wide; the output matrix is not factored; the encoder's reset gate comes after its
# product, as the decoder's does; it learns sentences of subwords, by the default preset's training recipe.
model:
  encoder: forward
  decoder: plain
  width: 256
  encoder_layers: 1
  decoder_layers: 1
  encoder_cell: gru
  decoder_cell: gru
  summary: transform
  summary_to: both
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
