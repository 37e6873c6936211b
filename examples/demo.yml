# What scripts/demo trains: a small Conformer that spells out spoken commands, letter by letter, with CTC.
decoder_config:
  type: characters
  vocabulary: demo.vocab

model_config:
  class_name: tensorflow_asr.models.ctc.conformer>Conformer
  config:
    vocab_size: 28
    speech_config:
      sample_rate: 8000
      nfft: 256
      num_feature_bins: 32
      upper_edge_hertz: 4000
      normalize_zscore: true
      augmentation_config:
        feature_augment:
          freq_masking: {num_masks: 1, mask_factor: 5}
          time_masking: {num_masks: 2, p_upperbound: 0.04}
    encoder_subsampling:
      class_name: tensorflow_asr.models.layers.subsampling>Conv1dSubsampling
      # A frame every 30 ms leaves CTC room for the letters of fast speech.
      config: {filters: [64], kernels: [7], strides: [3], paddings: [same], norms: [layer], activations: [swish]}
    encoder_dmodel: 64
    encoder_num_blocks: 2
    encoder_num_heads: 2
    encoder_head_size: 32
    encoder_kernel_size: 15
    encoder_padding: same
    encoder_dropout: 0.1

learning_config:
  batch_size: 8
  num_epochs: 25
  optimizer_config:
    class_name: Adam
    config:
      global_clipnorm: 5
      learning_rate:
        class_name: CosineDecay
        config: {initial_learning_rate: 0, warmup_target: 0.004, warmup_steps: 100, decay_steps: 2450, alpha: 0.02}
