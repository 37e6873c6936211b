{% set class_name = "tensorflow_asr.models.ctc.jasper>Jasper" %}
{% include "common.yml" %}
    nsubblocks: 2
    block_channels: [3, 4]
    block_kernels: [2, 3]
    block_dropout: [0, 0]
{% for unit in ["first", "second", "third"] %}
    {{ unit }}_additional_block_channels: {{ 3 + loop.index }}
    {{ unit }}_additional_block_kernels: {{ 5 - loop.index }}
    {{ unit }}_additional_block_dropout: 0
{% endfor %}
