"""The one NGINX template, and the process that keeps its pools in step with the gateways."""
