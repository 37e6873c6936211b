# A small form of Tensor2Tensor's speech Transformer for the Free Spoken Digit Dataset: single digits, recorded at 8 kHz.
#
#   stapes compile examples/digits_transformer.yml -o digits --data train.tsv --data dev.tsv
#   ./digits train --data train.tsv --out run
#   ./digits eval --data dev.tsv --weights run/last.safetensors

decoder_config:
  type: bytes

model_config:
  class_name: tensor2tensor>Transformer
  config:
    name: digits_transformer
    audio_sample_rate: 8000
    audio_upper_edge_hertz: 4000
    audio_num_mel_bins: 32
    num_zeropad_frames: 0
    max_input_seq_length: 800
    max_target_seq_length: 48
    bottom_filters: 32
    hidden_size: 64
    filter_size: 128
    num_heads: 4
    num_encoder_layers: 2
    num_decoder_layers: 1
    ffn_layer: conv_relu_conv
    conv_first_kernel: 3
    layer_prepostprocess_dropout: 0.1
    relu_dropout: 0.1
    attention_dropout: 0.1

learning_config:
  optimizer_config:
    class_name: Adafactor
    config:
      learning_rate:
        class_name: CosineDecay
        config: {initial_learning_rate: 0, warmup_target: 0.02, warmup_steps: 200, decay_steps: 2800}
      relative_step: false
  label_smoothing: 0.1
  batch_size: 16
  num_epochs: 20
