{% set class_name = "tensorflow_asr.models.ctc.transformer>Transformer" %}
{% include "common.yml" %}
    encoder_subsampling: {type: vgg, filters: [2, 3]}
    encoder_dmodel: 6
    encoder_dff: 7
    encoder_num_blocks: 1
    encoder_num_heads: 2
    encoder_head_size: 4
    encoder_residual_factor: rezero
    encoder_dropout: 0.0
