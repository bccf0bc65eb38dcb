"""Reading traces: Perfetto's with its makers' definitions, and the Firefox Profiler's as JSON."""

import gzip
import json
from collections import defaultdict
from types import SimpleNamespace

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from support.agent import Stacks


def perfetto_tracks(path):
    """Each thread with its slices, which must nest. Their times are in Unix milliseconds."""
    names, processes, tracks, stacks = {}, {}, {}, defaultdict(list)
    for packet in Trace.FromString(path.read_bytes()).packet:
        names |= {it.iid: it.name for it in packet.interned_data.event_names}
        descriptor, event = packet.track_descriptor, packet.track_event
        if descriptor.HasField("process"):
            processes[descriptor.process.pid] = descriptor.process.process_name
        elif descriptor.HasField("thread"):
            it = descriptor.thread
            tracks[descriptor.uuid] = SimpleNamespace(
                name=it.thread_name, tid=it.tid, process=processes[it.pid], slices=[], now=0
            )
        elif packet.HasField("track_event"):
            track, stack = tracks[event.track_uuid], stacks[event.track_uuid]
            assert packet.timestamp >= track.now
            track.now = packet.timestamp
            if event.type == TrackEvent.TYPE_SLICE_BEGIN:
                stack.append((names[event.name_iid], packet.timestamp))
            else:
                assert event.type == TrackEvent.TYPE_SLICE_END
                path, (name, start) = tuple(name for name, _ in stack), stack.pop()
                length = (packet.timestamp - start) / 1e6
                track.slices.append(
                    SimpleNamespace(name=name, stack=path, start=start / 1e6, length=length)
                )
    assert not any(stacks.values())
    return list(tracks.values())


def firefox_threads(path):
    """Each thread with its samples as stacks, and its markers."""
    profile = json.loads(gzip.decompress(path.read_bytes()))
    return [firefox_thread(it, profile["meta"]["startTime"]) for it in profile["threads"]]


def firefox_thread(thread, start_ms):
    strings, frames, stacks = thread["stringTable"], thread["frameTable"]["data"], []
    for prefix, frame in thread["stackTable"]["data"]:
        stacks.append((*(() if prefix is None else stacks[prefix]), strings[frames[frame][0]]))
    samples = thread["samples"]["data"]
    assert samples == sorted(samples, key=lambda it: it[1])
    markers = [
        SimpleNamespace(
            name=strings[name],
            start=start_ms + start,
            length=end - start,
            stack=stacks[data["stack"]["samples"]["data"][0][0]],
        )
        for name, start, end, _, _, data in thread["markers"]["data"]
    ]
    counts = Stacks((thread["name"], *stacks[it[0]]) for it in samples if it[0] is not None)
    return SimpleNamespace(name=thread["name"], tid=thread["tid"], stacks=counts, markers=markers)
