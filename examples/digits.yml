# A small Conformer transducer for the Free Spoken Digit Dataset: single digits, recorded at 8 kHz.
#
#   stapes compile examples/digits.yml -o digits --data train.tsv --data dev.tsv
#   ./digits train --data train.tsv --out run
#   ./digits eval --data dev.tsv --weights run/last.safetensors

decoder_config:
  type: characters
  vocabulary: digits.vocab
  vocab_size: 16

model_config:
  class_name: tensorflow_asr.models.transducer.conformer>Conformer
  config:
    name: digits
    speech_config:
      sample_rate: 8000
      frame_ms: 25
      stride_ms: 10
      nfft: 256
      num_feature_bins: 32
      upper_edge_hertz: 4000
      feature_type: log_mel_spectrogram
      normalize_signal: true
      augmentation_config:
        feature_augment:
          time_masking: {prob: 0.8, num_masks: 2, p_upperbound: 0.15, mask_value: mean}
          freq_masking: {prob: 0.8, num_masks: 2, mask_factor: 6, mask_value: mean}
    encoder_subsampling:
      class_name: tensorflow_asr.models.layers.subsampling>Conv2dSubsampling
      config:
        filters: [16, 32]
        kernels: [3, 3]
        strides: [2, 2]
        paddings: [same, same]
        norms: [batch, batch]
        activations: [swish, swish]
    encoder_dmodel: 64
    encoder_num_blocks: 3
    encoder_head_size: 16
    encoder_num_heads: 4
    encoder_kernel_size: 15
    encoder_padding: same
    encoder_dropout: 0.1
    prediction_embed_dim: 32
    prediction_rnn_units: 48
    joint_dim: 64
    blank: 0
    vocab_size: 16

learning_config:
  optimizer_config:
    class_name: Adam
    config:
      learning_rate:
        class_name: CosineDecay
        config: {initial_learning_rate: 0, warmup_target: 0.002, warmup_steps: 400, decay_steps: 4200}
      beta_2: 0.98
      weight_decay: 0.05
      global_clipnorm: 5
  batch_size: 16
  num_epochs: 30
