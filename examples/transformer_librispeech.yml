# Tensor2Tensor's speech Transformer, with the hyperparameters transformer_librispeech.
#
#   stapes compile examples/transformer_librispeech.yml -o transformer --data train.tsv --target cuda
#   ./transformer train --data train.tsv --out run --skip-invalid

decoder_config:
  type: bytes
  beam_width: 4

model_config:
  class_name: tensor2tensor>Transformer
  config:
    name: transformer_librispeech
    max_input_seq_length: 1550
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

learning_config:
  optimizer_config:
    class_name: Adam
    config:
      learning_rate:
        class_name: tensorflow_asr.optimizers.schedules>TransformerSchedule
        config: {dmodel: 384, scale: 2, warmup_steps: 8000}
      beta_1: 0.9
      beta_2: 0.997
      epsilon: 1e-9
  label_smoothing: 0.1
  batch_size: 16
  num_epochs: 100
