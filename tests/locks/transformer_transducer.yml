{% set class_name = "transducer.transformer>Transformer" %}
{% include "parts/common.yml" %}
{% include "parts/attention.yml" %}
{% include "parts/transducer.yml" %}
    encoder_dff: 256
