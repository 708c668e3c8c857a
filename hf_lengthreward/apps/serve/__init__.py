"""A `Translator` behind LibreTranslate's HTTP API. `app` and `server` need the extra `serve`."""
