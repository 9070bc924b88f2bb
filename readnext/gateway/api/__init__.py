"""The JSON API and the widget, for sites that do not speak ORP."""
