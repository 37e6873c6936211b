{#- What the tiny models of the tests share. A frame is 16 samples, and one starts every 8. -#}
decoder_config:
  type: characters
  vocabulary: tiny.vocab
learning_config:
  optimizer_config:
    class_name: Adam
    config: {learning_rate: 0.01}
  batch_size: 2
  num_epochs: 1
model_config:
  class_name: {{ class_name }}
  config:
    vocab_size: 5
    speech_config: {sample_rate: 1000, frame_ms: 16, stride_ms: 8, nfft: 16, num_feature_bins: 6, upper_edge_hertz: 500}
    kernel_regularizer: {class_name: l2, config: {l2: 0.01}}
