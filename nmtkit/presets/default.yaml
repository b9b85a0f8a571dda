# An attentive LSTM, chosen for the best BLEU for the time spent.
model:
  encoder: bidirectional
  decoder: attentive
  width: 192
  encoder_layers: 2
  decoder_layers: 2
  heads: 4
  tie_output: true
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
  dropout: 0.25
  dropout_ramp_epochs: 12
