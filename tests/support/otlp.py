"""Reads requests with the official protobuf classes, and holds them to every receiver's rules."""

import base64
from collections import defaultdict
from dataclasses import dataclass

from support.agent import Stacks

HTLHASH, BUILD_ID = (f"process.executable.build_id.{kind}" for kind in ("htlhash", "gnu"))
MEASURES = {  # by sample type: its unit, and the period's type and unit
    "samples": ["count", "cpu", "nanoseconds"],
    "off_cpu": ["nanoseconds", "", ""],
    "events": ["count", "events", "count"],
    "alloc_objects": ["count", "memory", "bytes"],
    "alloc_space": ["bytes", "memory", "bytes"],
    "inuse_objects": ["count", "memory", "bytes"],
    "inuse_space": ["bytes", "memory", "bytes"],
    "page_faults": ["bytes", "memory", "count"],
}


@dataclass(frozen=True)
class Address:
    file: str
    htlhash: str  # as in a URL
    build_id: str
    address: int


@dataclass
class Sample:
    resource: dict
    thread: str
    frames: tuple  # names or Addresses, from the root
    types: tuple  # their profile.frame.type
    time_ns: int
    kind: str = "cpu"
    value: int = 1
    attributes: dict = None


def attributes_of(dictionary, indices):
    entries = [dictionary.attribute_table[index] for index in indices]
    return {
        dictionary.string_table[e.key_strindex]: e.value.string_value or e.value.int_value
        for e in entries
    }


def profiles_of(request):
    for resource in request.resource_profiles:
        for scope in resource.scope_profiles:
            for profile in scope.profiles:
                yield resource.resource, profile


def frame_of(dictionary, location):
    if not location.mapping_index:
        (line,) = location.lines
        return dictionary.string_table[dictionary.function_table[line.function_index].name_strindex]
    mapping = dictionary.mapping_table[location.mapping_index]
    ids = attributes_of(dictionary, mapping.attribute_indices)
    assert mapping.memory_start <= location.address < mapping.memory_limit and not location.lines
    htlhash = base64.urlsafe_b64encode(bytes.fromhex(ids[HTLHASH])).decode().removesuffix("==")
    file = dictionary.string_table[mapping.filename_strindex]
    return Address(file, htlhash, ids.get(BUILD_ID), location.address)


def locations_of(request):
    """The function, file, line and type of each location that has a name."""
    d = request.dictionary
    for location in d.location_table:
        for line in location.lines:
            function, kind = (
                d.function_table[line.function_index],
                attributes_of(d, location.attribute_indices),
            )
            names = (
                d.string_table[it] for it in (function.name_strindex, function.filename_strindex)
            )
            yield (*names, line.line, kind["profile.frame.type"])


def files_in(samples):
    return {f.htlhash for sample in samples for f in sample.frames if isinstance(f, Address)}


def samples_of(request):
    dictionary = request.dictionary
    names, types = [None], [None]
    for location in dictionary.location_table[1:]:
        names.append(frame_of(dictionary, location))
        types.append(attributes_of(dictionary, location.attribute_indices)["profile.frame.type"])

    def text(value):  # a Collector moves resources' strings into the dictionary
        return value.string_value or dictionary.string_table[value.string_value_strindex]

    for resource, profile in profiles_of(request):
        labels = {
            entry.key or dictionary.string_table[entry.key_strindex]: text(entry.value)
            for entry in resource.attributes
        }
        kind = dictionary.string_table[profile.sample_type.type_strindex]
        for sample in profile.samples:
            stack = dictionary.stack_table[sample.stack_index].location_indices[::-1]
            attributes = attributes_of(dictionary, sample.attribute_indices)
            thread = attributes.get("thread.name")
            frames, kinds = tuple(names[i] for i in stack), tuple(types[i] for i in stack)
            if kind != "samples":
                (time_ns,), (value,) = sample.timestamps_unix_nano, sample.values
                yield Sample(labels, thread, frames, kinds, time_ns, kind, value, attributes)
                continue
            for time_ns in list(sample.timestamps_unix_nano) * (sum(sample.values) or 1):
                yield Sample(labels, thread, frames, kinds, time_ns, attributes=attributes)


def stacks_of(samples):
    """In the shape of a folded file."""
    stacks = Stacks()
    for sample in samples:
        suffixes = ["_[k]" if kind == "kernel" else "" for kind in sample.types]
        stacks[(sample.thread, *map(str.__add__, sample.frames, suffixes))] += sample.value
    return stacks


def totals_of(requests):
    """Stacks, by type."""
    totals = defaultdict(Stacks)
    for sample in (sample for request in requests for sample in samples_of(request)):
        totals[sample.kind].update(stacks_of([sample]))
    return totals


def check_dictionary(request):
    """Entry 0 of each table is empty; no other is repeated or unused."""
    d = request.dictionary
    profiles = [profile for _, profile in profiles_of(request)]
    samples = [sample for profile in profiles for sample in profile.samples]
    measures = [m for profile in profiles for m in (profile.sample_type, profile.period_type)]
    used = {
        "mapping_table": {location.mapping_index for location in d.location_table},
        "link_table": {sample.link_index for sample in samples},
        "stack_table": {sample.stack_index for sample in samples},
        "location_table": {i for stack in d.stack_table for i in stack.location_indices},
        "function_table": {ln.function_index for loc in d.location_table for ln in loc.lines},
        "attribute_table": {
            i for x in [*samples, *d.location_table, *d.mapping_table] for i in x.attribute_indices
        },
        "string_table": {
            i for f in d.function_table for i in (f.name_strindex, f.filename_strindex)
        }
        | {mapping.filename_strindex for mapping in d.mapping_table}
        | {attribute.key_strindex for attribute in d.attribute_table}
        | {i for measure in measures for i in (measure.type_strindex, measure.unit_strindex)},
    }
    for name, indices in used.items():
        entries = [e if isinstance(e, str) else e.SerializeToString() for e in getattr(d, name)]
        assert len(entries[0]) == 0, name
        assert len(set(entries)) == len(entries), name
        assert indices | {0} == set(range(len(entries))), name


def check_request(request, by_value=False):
    check_dictionary(request)
    strings = request.dictionary.string_table
    assert request.ByteSize() <= 2_000_000
    services = []
    for resource, profile in profiles_of(request):
        keys = [entry.key for entry in resource.attributes]
        assert len(set(keys)) == len(keys) <= 30
        services.append(resource.attributes[keys.index("service.name")].value.string_value)

        measures = profile.sample_type, profile.period_type
        words = [strings[i] for m in measures for i in (m.type_strindex, m.unit_strindex)]
        assert words[1:] == MEASURES[words[0]] and (profile.period > 0) == (words[0] != "off_cpu")
        by_value |= words[0] != "samples"
        assert len(profile.profile_id) == 16 and any(profile.profile_id)
        assert 0 < len(profile.samples) <= 16_000
        span = range(profile.time_unix_nano, profile.time_unix_nano + profile.duration_nano)
        for sample in profile.samples:
            assert sample.stack_index and sample.timestamps_unix_nano
            assert not sample.values or (by_value and len(sample.timestamps_unix_nano) == 1)
            assert all(time_ns in span for time_ns in sample.timestamps_unix_nano)
    assert services and len(set(services)) == len(services) and all(services)
    for sample in samples_of(request):
        assert all(sample.frames) and sample.thread
        for frame, kind in zip(sample.frames, sample.types, strict=True):
            assert kind in (
                ["native"] if isinstance(frame, Address) else ["go", "kernel", "cpython"]
            )
