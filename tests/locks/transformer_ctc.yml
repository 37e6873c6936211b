{% set class_name = "ctc.transformer>Transformer" %}
{% include "parts/common.yml" %}
{% include "parts/attention.yml" %}
    encoder_dff: 256
