model_config:
  class_name: tensor2tensor>Transformer
  config:
    audio_sample_rate: 8000
    audio_frame_length: 16
    audio_upper_edge_hertz: 4000
    audio_num_mel_bins: 16
    audio_dither: 0
    num_zeropad_frames: 20
    max_input_seq_length: 100
    max_target_seq_length: 12
    bottom_filters: 8
    hidden_size: 32
    filter_size: 32
    num_heads: 2
    num_encoder_layers: 1
    num_decoder_layers: 1
    conv_first_kernel: 3
    layer_prepostprocess_dropout: 0
    relu_dropout: 0
    attention_dropout: 0
learning_config:
  optimizer_config:
    class_name: Adafactor
    config:
      learning_rate: {class_name: InverseRootDecay, config: {scale: 0.1, warmup_steps: 2}}
      relative_step: false
  batch_size: 5
  ga_steps: 2
