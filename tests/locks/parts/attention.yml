    encoder_subsampling:
      class_name: tensorflow_asr.models.layers.subsampling>Conv2dSubsampling
      config: {filters: [16], kernels: [3], strides: [2], paddings: [same], norms: [batch], activations: [swish]}
    encoder_dmodel: 64
    encoder_num_blocks: 3
    encoder_num_heads: 2
    encoder_head_size: 32
    encoder_dropout: 0.1
