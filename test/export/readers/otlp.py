"""Usage: otlp.py FILE...

Decodes each as an export request with OpenTelemetry's own classes, checks the dictionary's rules, and prints it as JSON."""
import json
import sys

from google.protobuf.json_format import MessageToDict
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceRequest


def check_known(message):
    assert len(UnknownFieldSet(message)) == 0, f"unknown fields in {message.DESCRIPTOR.name}"
    for field, value in message.ListFields():
        if field.message_type:
            for inner in value if hasattr(value, "__len__") else [value]:
                check_known(inner)


def plain(value):
    return getattr(value, value.WhichOneof("value"))


def read_sample(tables, sample):
    locations = [tables.location_table[index] for index in tables.stack_table[sample.stack_index].location_indices]
    functions = [tables.function_table[location.lines[0].function_index] for location in reversed(locations)]
    pairs = [tables.attribute_table[index] for index in sample.attribute_indices]
    attributes = {tables.string_table[pair.key_strindex]: plain(pair.value) for pair in pairs}
    assert len(attributes) == len(pairs), "a key comes twice"
    link = tables.link_table[sample.link_index]
    return {"stack": [tables.string_table[function.name_strindex] for function in functions], "value": sample.values[0],
            "attributes": attributes, "link": [link.trace_id.hex(), link.span_id.hex()]}


def read(path):
    with open(path, "rb") as file:
        request = ExportProfilesServiceRequest.FromString(file.read())
    check_known(request)
    tables = request.dictionary
    assert tables.string_table[0] == ""
    for name in ["mapping", "location", "function", "link", "attribute", "stack"]:
        # A collector writes an attribute's empty value out.
        assert not any(MessageToDict(getattr(tables, f"{name}_table")[0]).values()), f"the first {name} is not empty"
    for resource in request.resource_profiles:
        profile, *others = resource.scope_profiles[0].profiles
        assert [tables.string_table[other.sample_type.type_strindex] for other in others] in ([], ["cpu"])
        yield {"resource": {pair.key: plain(pair.value) for pair in resource.resource.attributes},
               "type": tables.string_table[profile.sample_type.type_strindex], "time": profile.time_unix_nano,
               "period": profile.period, "samples": [read_sample(tables, sample) for sample in profile.samples],
               "cpu": [read_sample(tables, sample) for other in others for sample in other.samples]}


print(json.dumps([resource for path in sys.argv[1:] for resource in read(path)]))
