    encoder_subsampling:
      class_name: tensorflow_asr.models.layers.subsampling>Conv2dSubsampling
      config: {filters: [8], kernels: [3], strides: [2], paddings: [same], norms: [batch], activations: [swish]}
    encoder_dmodel: 24
    encoder_num_blocks: 1
    encoder_num_heads: 2
    encoder_head_size: 12
    encoder_kernel_size: 5
    encoder_padding: same
    encoder_dropout: {{ dropout | default(0) }}
