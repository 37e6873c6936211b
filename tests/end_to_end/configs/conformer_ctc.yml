{% set class_name = "ctc.conformer>Conformer" %}
{% include "common.yml" %}
{% include "conformer_encoder.yml" %}
