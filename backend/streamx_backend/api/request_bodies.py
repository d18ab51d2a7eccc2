"""Reads request bodies, describes them in the OpenAPI document, and names downloads."""

import json
import re
from collections.abc import AsyncIterator
from typing import Any

from pydantic import BaseModel
from starlette.requests import Request

from streamx_backend.errors import RequestTooLarge
from streamx_core.errors import InputError

MAX_REQUEST_BYTES = 16 * 2**20
PARQUET_MEDIA_TYPE = "application/vnd.apache.parquet"

_REF_TEMPLATE = "#/components/schemas/{model}"


def parse_json(text: str | bytes) -> object:
    try:
        return json.loads(text)
    except RecursionError:
        raise InputError("not valid JSON: it is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None


async def read_json_body(request: Request) -> object:
    """Parse the body as JSON. Content-Type is ignored, since `AccessMiddleware` already blocks cross-site forms."""
    return parse_json(b"".join([chunk async for chunk in iter_body(request, MAX_REQUEST_BYTES)]))


async def iter_body(request: Request, max_bytes: int) -> AsyncIterator[bytes]:
    byte_count = 0
    async for chunk in request.stream():
        if (byte_count := byte_count + len(chunk)) > max_bytes:
            raise RequestTooLarge(f"a request can hold at most {max_bytes // 2**20} MiB")
        yield chunk


def document_body(schema: dict[str, Any], media_type: str = "application/json") -> dict[str, Any]:
    """Return the `openapi_extra` for a body that the route validates itself, so that errors match a scenario file's."""
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


def document_models(*models: type) -> dict[str, Any]:
    """Return the `openapi_extra` for a body that is any of `models`, which must be among the schema components."""
    return document_body({"anyOf": [{"$ref": _REF_TEMPLATE.format(model=model.__name__)} for model in models]})


def document_inline_model(model: type[BaseModel]) -> dict[str, Any]:
    """Return the `openapi_extra` for a `model` that is in no response, and so not among the schema components."""
    schema = model.model_json_schema(ref_template=_REF_TEMPLATE)
    return document_body({key: value for key, value in schema.items() if key != "$defs"})


def sanitize_file_name(name: str, suffix: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "_", f"{name}.{suffix}")


def build_download_headers(name: str, suffix: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{sanitize_file_name(name, suffix)}"'}
