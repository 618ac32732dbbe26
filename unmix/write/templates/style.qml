{# A QGIS style for one map. #}
{% import "renderers.xml" as renderers %}
<!DOCTYPE qgis>
<qgis version="3.22" styleCategories="Symbology">
<pipe>
{% if kind == "composite" %}
{{ renderers.composite(bands) }}
{% elif kind == "palette" %}
{{ renderers.palette(legend) }}
{% else %}
{{ renderers.colour_ramp(1, ramp) }}
{% endif %}
</pipe>
</qgis>
