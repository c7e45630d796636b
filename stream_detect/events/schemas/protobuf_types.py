"""The message and enum types of a Protobuf schema, from descriptors or from `.proto` source."""

import base64
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FeatureSet,
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
)
from google.protobuf.message import DecodeError

from stream_detect.events.registry import Schema, UnusableSchema

ROOT_FILE = "registered-schema.proto"
# Enough of the files that a registry has built in for a schema that imports them to compile.
BUILT_IN = {
    "confluent/type/decimal.proto": 'syntax = "proto3"; package confluent.type; message Decimal {}',
    "confluent/meta.proto": """
        syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
    """
    + "".join(
        f"extend google.protobuf.{kind}Options {{ Meta {name}_meta = 1088; }}"
        for name in ("file", "message", "field", "enum", "enum_value")
        for kind in [name.title().replace("_", "")]
    ),
}


class Types:
    """By full name, such as `.shop.Order`. Every field's `type_name` is made a full name too."""

    def __init__(self, schema: Schema) -> None:
        self.messages: dict[str, DescriptorProto] = {}
        self.enums: dict[str, EnumDescriptorProto] = {}
        self._files: dict[str, FileDescriptorProto] = {}  # of each message
        *_, self._root = files = _descriptors(schema)
        for file in files:
            self._collect(file, _scope(file), file.message_type, file.enum_type)
        for name, message in self.messages.items():
            for field in message.field:
                if field.type_name:
                    self._qualify(field, name)

    def message_at(self, indexes: Sequence[int]) -> str:
        name, choices = _scope(self._root), self._root.message_type
        for index in indexes:
            name, choices = f"{name}.{choices[index].name}", choices[index].nested_type
        return name

    def omits_zero(self, message: str, field: FieldDescriptorProto) -> bool:
        """Whether a field that is not written is zero, rather than missing."""
        file = self._files[message]
        presence = field.options.features.field_presence or file.options.features.field_presence
        implicit = file.syntax == "proto3" or presence == FeatureSet.IMPLICIT
        return implicit and not (field.HasField("oneof_index") or field.proto3_optional)

    def _collect(
        self,
        file: FileDescriptorProto,
        scope: str,
        messages: Sequence[DescriptorProto],
        enums: Sequence[EnumDescriptorProto],
    ) -> None:
        self.enums |= {f"{scope}.{enum.name}": enum for enum in enums}
        for message in messages:
            name = f"{scope}.{message.name}"
            self.messages[name], self._files[name] = message, file
            self._collect(file, name, message.nested_type, message.enum_type)

    def _qualify(self, field: FieldDescriptorProto, scope: str) -> None:
        """A descriptor may give a name as the source did, relative to where it is used."""
        if not field.type_name.startswith("."):
            known = self.messages.keys() | self.enums.keys()
            while scope and f"{scope}.{field.type_name}" not in known:
                scope = scope.rpartition(".")[0]
            field.type_name = f"{scope}.{field.type_name}"
        if not field.HasField("type"):
            field.type = field.TYPE_ENUM if field.type_name in self.enums else field.TYPE_MESSAGE


def _scope(file: FileDescriptorProto) -> str:
    return f".{file.package}" if file.package else ""


def _descriptors(schema: Schema) -> list[FileDescriptorProto]:
    """The schema's own file comes last."""
    if not re.fullmatch(r"[A-Za-z0-9+/=]*", schema.text):
        return _compiled(BUILT_IN | schema.references | {ROOT_FILE: schema.text})
    try:
        texts = (*schema.references.values(), schema.text)
        return [FileDescriptorProto.FromString(base64.b64decode(text)) for text in texts]
    except DecodeError as error:
        raise UnusableSchema(str(error)) from None


def _compiled(sources: dict[str, str]) -> list[FileDescriptorProto]:
    """Some registries hand out only source."""
    with TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve() / "source"
        for name, text in sources.items():
            if not (path := (folder / name).resolve()).is_relative_to(folder):
                raise UnusableSchema(f"it imports {name!r}, which is not a relative path")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        out = Path(temporary) / "descriptors"

        protoc = [sys.executable, "-P", "-m", "grpc_tools.protoc", f"--proto_path={folder}"]
        command = [*protoc, "--include_imports", f"--descriptor_set_out={out}", ROOT_FILE]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise UnusableSchema(f"protoc says: {done.stderr.strip()[:300]}")
        return list(FileDescriptorSet.FromString(out.read_bytes()).file)
