{% set class_name = "transducer.conformer>Conformer" %}
{% include "common.yml" %}
{% include "conformer_encoder.yml" %}
{% include "transducer_head.yml" %}
