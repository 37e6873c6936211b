# A frame is 16 samples, and one starts every 8.
model_config:
  class_name: tensor2tensor>Transformer
  config:
    audio_sample_rate: 1000
    audio_frame_length: 16
    audio_frame_step: 8
    audio_upper_edge_hertz: 500
    audio_num_mel_bins: 7
    audio_dither: 0
    num_zeropad_frames: 5
    max_input_seq_length: 20
    max_target_seq_length: 5
    bottom_filters: 3
    hidden_size: 8
    filter_size: 6
    num_heads: 2
    num_encoder_layers: 1
    num_decoder_layers: 2
    conv_first_kernel: 3
    layer_prepostprocess_dropout: 0
    relu_dropout: 0
    attention_dropout: 0
learning_config:
  optimizer_config: {class_name: SGD, config: {learning_rate: 1}}
