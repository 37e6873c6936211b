{% set class_name = "ctc.conformer>Conformer" %}
{% include "parts/common.yml" %}
{% include "parts/attention.yml" %}
    encoder_kernel_size: 7
