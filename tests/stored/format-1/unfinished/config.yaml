model:
  encoder: forward
  decoder: attentive
  width: 8
  encoder_layers: 2
  decoder_layers: 2
  heads: 4
  tie_output: true
  embedding_std: null
  init_range: null
training:
  optimizer: muon
  learning_rate: 0.01
  muon_learning_rate: 0.16
  muon_momentum: 0.9
  weight_decay: 0.219
  schedule: linear
  warmup_steps: 10
  decay_from: 0.3
  batch_size: 256
  batch_unit: tokens
  clip_norm: 1.0
  label_smoothing: 0.1
  softmax_sample: 512
  dropout: 0.25
  dropout_ramp_epochs: 12.0
  validations: null
budget:
  seconds: null
  epochs: null
  steps: 40
ensemble: 1
seed: 1
