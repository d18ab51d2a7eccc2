"""Write src/protocol.ts from the Python models. With --check, fail if it is stale instead."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from streamx_core.config.catalog import BUILT_IN_CATALOG, allow_missing_plugins
from streamx_core.config.commands import Command, EditState
from streamx_core.protocol.diagnosis import Diagnosis, DiagnosisRequest, DiagnosisSummary, RepeatRowRequest
from streamx_core.protocol.histogram import Histogram
from streamx_core.protocol.inspection import Inspection, InspectionQuery
from streamx_core.protocol.messages import (
    Ack,
    ExperimentState,
    ForkRequest,
    FrameHeader,
    RepeatRequest,
    RunComparison,
    ServerMessage,
    View,
    WhatIf,
)
from streamx_frontend.component import Mount

COMPONENT_DIRECTORY = Path(__file__).parent
OUTPUT_FILE = COMPONENT_DIRECTORY / "src" / "protocol.ts"
BANNER = "// Generated from streamx_core/protocol/ by `npm run protocol`. Do not edit."


class Incoming(BaseModel):
    message: ServerMessage
    header: FrameHeader
    mount: Mount
    what_if: WhatIf
    comparison: RunComparison
    inspection: Inspection
    diagnosis: Diagnosis
    diagnosis_summary: DiagnosisSummary
    experiment: ExperimentState
    histogram: Histogram


class Outgoing(BaseModel):
    command: Command
    view: View
    ack: Ack
    fork: ForkRequest
    inspection_query: InspectionQuery
    repeat: RepeatRequest
    diagnosis_request: DiagnosisRequest
    repeat_row: RepeatRowRequest


class TypeScriptSchema(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # Each title would become a type of its own.

    def field_is_required(self, field: Any, total: bool) -> bool:
        # The server sends every field. A client may omit defaults, except the tag that identifies a message.
        is_tag = len(field["schema"].get("schema", {}).get("expected", ())) == 1
        return self.mode == "serialization" or is_tag or super().field_is_required(field, total)

    def model_schema(self, schema: Any) -> dict[str, Any]:
        json_schema = super().model_schema(schema)
        json_schema.pop("title", None)  # The name in $defs distinguishes a model's input and output forms.
        if schema["cls"] is EditState:
            # With `string`, TypeScript could not narrow a command by its name. At run time it is any catalog name.
            json_schema["properties"]["command"] = {"enum": list(BUILT_IN_CATALOG.commands), "type": "string"}
        return json_schema

    def tuple_schema(self, schema: Any) -> dict[str, Any]:
        json_schema = super().tuple_schema(schema)
        if "prefixItems" in json_schema:
            json_schema["items"] = json_schema.pop("prefixItems")  # json2ts predates `prefixItems`.
        return json_schema


def generate_typescript() -> str:
    with allow_missing_plugins():  # The name of an optimizer or agent is then any string.
        roots, definitions = models_json_schema(
            [(Incoming, "serialization"), (Outgoing, "validation")], schema_generator=TypeScriptSchema
        )
    schema = {"title": "Protocol", "anyOf": list(roots.values()), **definitions}
    return subprocess.run(
        ["npx", "--no", "--", "json2ts", "--no-additionalProperties", "--maxItems=4", f"--bannerComment={BANNER}"],
        input=json.dumps(schema),
        stdout=subprocess.PIPE,
        encoding="utf-8",
        check=True,
        cwd=COMPONENT_DIRECTORY,
    ).stdout


if __name__ == "__main__":
    if "--check" not in sys.argv:
        OUTPUT_FILE.write_text(generate_typescript(), encoding="utf-8")
    elif OUTPUT_FILE.read_text(encoding="utf-8") != generate_typescript():
        sys.exit("src/protocol.ts no longer matches the Python models. Run `npm run protocol` in frontend/component.")
