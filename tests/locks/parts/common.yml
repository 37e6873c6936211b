{#- What the locked models share. They are small, but wide enough to be fused and tiled like full-size ones. -#}
decoder_config:
  type: characters
learning_config:
  optimizer_config:
    class_name: Adam
    config: {learning_rate: 0.001, global_clipnorm: 5}
  batch_size: 4
model_config:
  class_name: tensorflow_asr.models.{{ class_name }}
  config:
    vocab_size: 29
    speech_config: {sample_rate: 8000, nfft: 256, num_feature_bins: 32, upper_edge_hertz: 4000}
