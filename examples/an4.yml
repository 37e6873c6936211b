# A small Conformer with CTC for AN4, Carnegie Mellon's recordings of spelled names, numbers and commands.
#
#   stapes vocab --data train.tsv --type bpe --vocab-size 220 -o an4.model
#   stapes compile examples/an4.yml -o an4 --data train.tsv --data dev.tsv
#   ./an4 train --data train.tsv --out run
#   ./an4 eval --data dev.tsv --weights run/average.safetensors
#
# With 220 pieces nearly every word is one token, so a frame of 80 ms is fine enough.

decoder_config:
  type: sentencepiece
  vocabulary: an4.model

model_config:
  class_name: tensorflow_asr.models.ctc.conformer>Conformer
  config:
    name: an4
    speech_config:
      sample_rate: 16000
      frame_ms: 20
      stride_ms: 10
      nfft: 320
      num_feature_bins: 40
      feature_type: log_mel_spectrogram
      normalize_signal: true
      augmentation_config:
        feature_augment:
          time_masking: {prob: 1.0, num_masks: 6, p_upperbound: 0.04, mask_value: mean}
          freq_masking: {prob: 1.0, num_masks: 2, mask_factor: 8, mask_value: mean}
    encoder_subsampling:
      class_name: tensorflow_asr.models.layers.subsampling>Conv2dSubsampling
      config:
        filters: [16, 32, 32]
        kernels: [3, 3, 3]
        strides: [2, 2, [2, 1]]
        paddings: [same, same, same]
        norms: [batch, batch, batch]
        activations: [swish, swish, swish]
    encoder_dmodel: 64
    encoder_num_blocks: 4
    encoder_head_size: 32
    encoder_num_heads: 2
    encoder_ffm_scale_factor: 2
    encoder_kernel_size: 7
    encoder_padding: same
    encoder_dropout: 0.1
    vocab_size: 220

# An epoch takes each recording at each speed: about 540 steps.
data_config:
  train_dataset_config: {shuffle: true, speed_perturbation: [0.9, 0.95, 1.0, 1.05, 1.1]}

learning_config:
  optimizer_config:
    class_name: Adam
    config:
      learning_rate:
        class_name: CosineDecay
        config: {initial_learning_rate: 0, warmup_target: 0.003, warmup_steps: 300, decay_steps: 12700}
      beta_2: 0.98
      weight_decay: 0.1
      global_clipnorm: 5
  batch_size: 8
  num_epochs: 24
  callbacks:
    - {class_name: AverageCheckpoints, config: {count: 8}}
