"""Prints the schemas of the OpenAPI document, from which `make js` makes the client's types."""

import json

from h2n_service.api.app import create_api

print(json.dumps(create_api()[0].openapi() | {"paths": {}}))
