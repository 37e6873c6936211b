{#- What the small models share. `--var dropout=RATE` and `--var masks=COUNT` make their training random. -#}
decoder_config:
  type: characters
  vocabulary: tones.vocab
learning_config:
  optimizer_config:
    class_name: Adam
    config: {learning_rate: 0.01, global_clipnorm: 5}
  batch_size: 3
model_config:
  class_name: tensorflow_asr.models.{{ class_name }}
  config:
    vocab_size: 5
    speech_config:
      sample_rate: 8000
      frame_ms: 16
      stride_ms: 10
      nfft: 128
      num_feature_bins: 16
      upper_edge_hertz: 4000
      augmentation_config:
        feature_augment:
          freq_masking: {num_masks: {{ masks | default(0) }}, mask_factor: 4}
          time_masking: {num_masks: {{ masks | default(0) }}, p_upperbound: 0.2}
    kernel_regularizer: {class_name: l2, config: {l2: 1e-6}}
