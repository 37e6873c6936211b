{% set class_name = "ctc.jasper>Jasper" %}
{% include "parts/common.yml" %}
    nsubblocks: 2
    block_channels: [64, 64]
    block_kernels: [5, 5]
    block_dropout: [0.1, 0.1]
{% for unit in ["first", "second", "third"] %}
    {{ unit }}_additional_block_channels: 64
    {{ unit }}_additional_block_kernels: 5
    {{ unit }}_additional_block_dropout: 0.1
{% endfor %}
