{% set model = "../../tests/locks/parts/whisper" %}
{% include "../../examples/whisper/an4.yml" %}
