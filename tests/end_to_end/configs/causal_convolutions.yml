{#- A streaming model that remembers only its last few frames. -#}
{% set class_name = "ctc.jasper>Jasper" %}
{% include "common.yml" %}
    padding: causal
    nsubblocks: 1
    block_channels: [24]
    block_kernels: [3]
    block_dropout: [0]
{%- for place in ["first", "second", "third"] %}
    {{ place }}_additional_block_channels: 24
    {{ place }}_additional_block_kernels: 3
    {{ place }}_additional_block_dropout: 0
{%- endfor %}
