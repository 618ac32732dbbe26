{% macro limits() %}
<minMaxOrigin><limits>None</limits><extent>WholeRaster</extent><statAccuracy>Exact</statAccuracy></minMaxOrigin>
{% endmacro %}

{% macro ramp(band, colours, least, most, first_alpha=255) %}
<rasterrenderer type="singlebandpseudocolor" band="{{ band }}" opacity="1" alphaBand="-1"
                classificationMin="{{ least }}" classificationMax="{{ most }}">
  {{ limits() }}
  <rastershader>
    <colorrampshader colorRampType="INTERPOLATED" classificationMode="1" clip="0"
                     minimumValue="{{ least }}" maximumValue="{{ most }}">
      {% for colour in colours %}
      {% set value = least + (most - least) * loop.index0 / (loop.length - 1) %}
      <item value="{{ value }}" label="{{ '%.3g' % value }}" color="{{ colour }}"
            alpha="{{ first_alpha if loop.first else 255 }}"/>
      {% endfor %}
    </colorrampshader>
  </rastershader>
</rasterrenderer>
{% endmacro %}

{% macro composite(bands) %}
<rasterrenderer type="multibandcolor" opacity="1" alphaBand="-1"
                redBand="{{ bands[0] }}" greenBand="{{ bands[1] }}" blueBand="{{ bands[2] }}">
  {{ limits() }}
  {% for channel in ("red", "green", "blue") %}
  <{{ channel }}ContrastEnhancement>
    <minValue>0</minValue><maxValue>1</maxValue><algorithm>StretchToMinimumMaximum</algorithm>
  </{{ channel }}ContrastEnhancement>
  {% endfor %}
</rasterrenderer>
{% endmacro %}

{% macro palette(legend) %}
<rasterrenderer type="paletted" band="1" opacity="1" alphaBand="-1">
  <colorPalette>
    {% for value, label, colour in legend %}
    <paletteEntry value="{{ value }}" label="{{ label }}" color="{{ colour }}" alpha="255"/>
    {% endfor %}
  </colorPalette>
</rasterrenderer>
{% endmacro %}
