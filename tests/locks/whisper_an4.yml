{% set model = "parts/whisper" %}
{% include "../../examples/whisper/an4.yml" %}
