"""TensorFlow's `Example` message, in which TFDS stores a clip.

TFDS has a class for it, but importing that adds a fifth to the time of opening WLASL, and
its writer a tenth to the time of preparing it.
"""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, message_factory, text_format

# Only what jslr uses: a feature's integers are skipped like any unknown field.
_SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
message_type {
  name: "Features"
  field { name: "feature" number: 1 type_name: "FeatureEntry" label: LABEL_REPEATED }
  nested_type {
    name: "FeatureEntry"
    options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type_name: "Feature" }
  }
}
message_type {
  name: "Feature"
  field { name: "bytes_list" number: 1 type_name: "Bytes" }
  field { name: "float_list" number: 2 type_name: "Floats" }
}
message_type {
  name: "Bytes" field { name: "value" number: 1 type: TYPE_BYTES label: LABEL_REPEATED }
}
message_type {
  name: "Floats" field { name: "value" number: 1 type: TYPE_FLOAT label: LABEL_REPEATED }
}
"""

_FILE = text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())
Example = message_factory.GetMessages([_FILE])["Example"]


def serialized(fields: Mapping[str, Any]) -> bytes:
    """Floats, texts, arrays and lists of bytes, as TFDS stores the features of `tfds_features`."""
    features = (example := Example()).features.feature
    for name, value in fields.items():
        if isinstance(value, float):
            features[name].float_list.value.append(value)
        elif isinstance(value, list):
            features[name].bytes_list.value.extend(value)
        else:
            content = value.encode() if isinstance(value, str) else value.tobytes()
            features[name].bytes_list.value.append(content)
    return example.SerializeToString(deterministic=True)
