{# The three ways in which QGIS draws unmix's maps. #}

{# Keep QGIS from stretching the colours to the data. #}
{% macro fixed_limits() %}
<minMaxOrigin><limits>None</limits><extent>WholeRaster</extent><statAccuracy>Exact</statAccuracy></minMaxOrigin>
{% endmacro %}

{# One band, through evenly spaced colours. #}
{% macro colour_ramp(band, ramp) %}
<rasterrenderer type="singlebandpseudocolor" band="{{ band }}" opacity="1" alphaBand="-1"
                classificationMin="{{ ramp.least }}" classificationMax="{{ ramp.most }}">
  {{ fixed_limits() }}
  <rastershader>
    <colorrampshader colorRampType="INTERPOLATED" classificationMode="1" clip="0"
                     minimumValue="{{ ramp.least }}" maximumValue="{{ ramp.most }}">
      {% for colour in ramp.colours %}
      {% set value = ramp.least + (ramp.most - ramp.least) * loop.index0 / (loop.length - 1) %}
      <item value="{{ value }}" label="{{ '%.3g' % value }}" color="{{ colour }}"
            alpha="{{ ramp.first_alpha if loop.first else 255 }}"/>
      {% endfor %}
    </colorrampshader>
  </rastershader>
</rasterrenderer>
{% endmacro %}

{# Three bands as red, green and blue, each from 0 to 1. #}
{% macro composite(bands) %}
<rasterrenderer type="multibandcolor" opacity="1" alphaBand="-1"
                redBand="{{ bands[0] }}" greenBand="{{ bands[1] }}" blueBand="{{ bands[2] }}">
  {{ fixed_limits() }}
  {% for channel in ("red", "green", "blue") %}
  <{{ channel }}ContrastEnhancement>
    <minValue>0</minValue><maxValue>1</maxValue><algorithm>StretchToMinimumMaximum</algorithm>
  </{{ channel }}ContrastEnhancement>
  {% endfor %}
</rasterrenderer>
{% endmacro %}

{# A colour and a label for each category. #}
{% macro palette(legend) %}
<rasterrenderer type="paletted" band="1" opacity="1" alphaBand="-1">
  <colorPalette>
    {% for value, label, colour in legend %}
    <paletteEntry value="{{ value }}" label="{{ label }}" color="{{ colour }}" alpha="255"/>
    {% endfor %}
  </colorPalette>
</rasterrenderer>
{% endmacro %}
