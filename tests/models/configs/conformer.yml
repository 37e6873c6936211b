{% set class_name = "tensorflow_asr.models.ctc.conformer>Conformer" %}
{% include "common.yml" %}
    encoder_subsampling:
      class_name: tensorflow_asr.models.layers.subsampling>Conv2dSubsampling
      config: {filters: [2], kernels: [3], strides: [2], paddings: [same], norms: [batch], activations: [swish]}
    encoder_dmodel: 6
    encoder_num_blocks: 1
    encoder_num_heads: 2
    encoder_head_size: 4
    encoder_kernel_size: 3
    encoder_dropout: 0.0
