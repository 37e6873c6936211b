{% set class_name = "transducer.conformer>Conformer" %}
{% include "parts/common.yml" %}
{% include "parts/attention.yml" %}
{% include "parts/transducer.yml" %}
    encoder_kernel_size: 7
