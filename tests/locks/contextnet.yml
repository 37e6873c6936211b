{% set class_name = "transducer.contextnet>ContextNet" %}
{% include "parts/common.yml" %}
{% include "parts/transducer.yml" %}
    encoder_blocks:
      - {nlayers: 2, filters: 128, kernel_size: 5, strides: 2}
      - {nlayers: 2, filters: 128, kernel_size: 5}
