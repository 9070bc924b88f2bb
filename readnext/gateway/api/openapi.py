"""The OpenAPI description, made from the operations and their types."""

from typing import Any

import msgspec

from readnext import __version__
from readnext.gateway.api import tokens
from readnext.gateway.api.call import Operation, Operations
from readnext.gateway.api.schemas import Problem
from readnext.gateway.http.router import PARAMETER
from readnext.storage.mongo.api_keys import PUBLISHER_PATTERN

_REFERENCE = "#/components/schemas/{name}"
_PUBLISHER = {"type": "string", "pattern": f"^{PUBLISHER_PATTERN}$"}
_TOKEN: dict[str, Any] = {
    "name": tokens.HEADER,
    "in": "header",
    "description": "With a public key: a token from `POST tokens`, whose account then stands for `reader`.",
    "schema": {"type": "string"},
}
_REFUSALS = {
    "400": "Something is wrong with the call, and `field` says where.",
    "401": "The key is missing, unknown, revoked or another publisher's, or the reader's token is not valid.",
    "403": "The key may not do this, or not from this origin.",
    "404": "There is no such path, article, placement, rule or erasure.",
    "409": "There are too many rules or placements, or a placement cannot be served as it is.",
    "413": "The body is over 8 MiB of articles, or 256 KiB of events.",
    "415": "The body is compressed, and not with gzip.",
    "429": "A public key's caller is over its rate.",
    "503": "A store did not answer: send it again.",
}
_FROM_NGINX = {"400": "text/html", "413": "text/plain", "503": "text/plain"}


def describe(operations: Operations) -> dict[str, Any]:
    schemas: dict[str, Any] = {}

    def schema_of(kind: Any) -> dict[str, Any]:
        (schema,), components = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
        schemas.update(components)
        return schema

    def as_json(kind: Any) -> dict[str, Any]:
        return {"application/json": {"schema": schema_of(kind)}}

    def entry(path: str, method: str, operation: Operation) -> dict[str, Any]:
        types = operation.types
        in_path = {"publisher": _PUBLISHER} | {id: schema_of(types[id]) for id, _ in PARAMETER.findall(path)}
        parameters = [
            {"name": name, "in": "path", "required": True, "schema": schema}
            for name, schema in in_path.items()
        ]
        if query := types.get("query"):
            schema_of(query)
            for name, schema in schemas.pop(query.__name__)["properties"].items():
                parameters.append({"name": name, "in": "query", "allowEmptyValue": True, "schema": schema})
        if operation.is_public:
            parameters.append(_TOKEN)
        responses: dict[str, Any] = {
            str(status): {"description": meaning, "content": as_json(operation.gives)}
            for status, meaning in operation.answers.items()
        }
        responses |= {status: {"$ref": f"#/components/responses/{status}"} for status in _REFUSALS}
        described: dict[str, Any] = {
            "operationId": operation.serve.__name__,
            "summary": operation.summary,
            "description": "Takes a write or a public key." if operation.is_public else "Takes a write key.",
            "parameters": parameters,
            "responses": responses,
        }
        if body := types.get("body"):
            described["requestBody"] = {"required": True, "content": as_json(body)}
        return described

    paths = {
        f"/v1/{{publisher}}/{path.replace('...', '')}": {
            method.lower(): entry(path, method, each) for method, each in by_method.items()
        }
        for path, by_method in operations.items()
    }
    refusals = {
        status: {"description": why, "content": as_json(Problem)} for status, why in _REFUSALS.items()
    }
    for status, media_type in _FROM_NGINX.items():
        refusals[status]["content"][media_type] = {"schema": {"type": "string"}}  # type: ignore[index]
    return {
        "openapi": "3.1.0",
        "info": {"title": "readnext", "version": __version__, "description": "News recommendations."},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": refusals,
            "securitySchemes": {
                "key": {"type": "http", "scheme": "bearer", "description": "From `readnext key create`."}
            },
        },
    }
