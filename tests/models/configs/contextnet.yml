{% set class_name = "tensorflow_asr.models.transducer.contextnet>ContextNet" %}
{% include "common.yml" %}
    encoder_blocks:
      - {nlayers: 1, filters: 17, residual: false}
      - {nlayers: 2, filters: 18, strides: 2, kernel_size: 4, padding: same}
    prediction_embed_dim: 3
    prediction_rnn_units: 4
    joint_dim: 6
