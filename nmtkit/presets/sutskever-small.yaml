# The architecture of Sutskever, Vinyals and Le 2014, with no attention, for a laptop.
# The paper has 4 layers of 1,000 cells, trained by SGD with no dropout or label smoothing, and a full softmax.
model:
  encoder: forward
  decoder: plain
  width: 256
  encoder_layers: 2
  decoder_layers: 2
  embedding_std: 0.7  # with no layer norm, small embeddings make for a very slow start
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
  softmax_sample: 512
  dropout: 0.25
  dropout_ramp_epochs: 12
