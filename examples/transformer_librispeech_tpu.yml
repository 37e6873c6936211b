# Tensor2Tensor's speech Transformer, with the hyperparameters transformer_librispeech_tpu.
#
#   stapes compile examples/transformer_librispeech_tpu.yml -o transformer --data train.tsv --target cuda
#   ./transformer train --data train.tsv --out run --skip-invalid

decoder_config:
  type: bytes
  beam_width: 4

model_config:
  class_name: tensor2tensor>Transformer
  config:
    name: transformer_librispeech_tpu
    max_input_seq_length: 1650
    max_target_seq_length: 350
    hidden_size: 384
    filter_size: 1536
    num_heads: 2
    num_encoder_layers: 6
    num_decoder_layers: 4
    ffn_layer: conv_relu_conv
    conv_first_kernel: 9
    layer_prepostprocess_dropout: 0.2
    relu_dropout: 0.2
    attention_dropout: 0.1
    share_dropout_over_time: true

learning_config:
  optimizer_config:
    class_name: Adafactor
    config:
      learning_rate:
        class_name: InverseRootDecay
        config: {warmup_steps: 10000}
      relative_step: false
  label_smoothing: 0.1
  batch_size: 16
  num_epochs: 100
