"""Checks a history of out, rd and in, in which each tuple has a key that is written once."""

from collections import defaultdict, namedtuple

# `outcome` is ok, none (no match) or unknown.
Call = namedtuple("Call", "began ended verb key outcome")


def faults(calls, remaining):
    """What no tuple space could have done, given the keys that it has at the end."""
    by_key = defaultdict(list)
    for call in calls:
        by_key[call.key].append(call)
    found = [f"{key} came from nowhere" for key in remaining - set(by_key)]
    for key, own in by_key.items():
        found += [f"{key} {fault}" for fault in faults_of_one(own, key in remaining)]
    return found


def faults_of_one(calls, remains):
    def some(verbs, *outcomes):
        return [call for call in calls if call.verb in verbs and call.outcome in outcomes]

    taken, may_have_taken = some(["in"], "ok"), some(["in"], "ok", "unknown")
    if len(taken) > 1:
        yield "was taken twice"
    if taken and remains:
        yield "came back"
    if any(take.ended < seen.began for take in taken for seen in some(["rd"], "ok")):
        yield "was read after it was taken"
    for seen in some(["rd", "in"], "ok"):
        if not any(out.began <= seen.ended for out in some(["out"], "ok", "unknown")):
            yield "was seen before it was written"
    for written in some(["out"], "ok"):
        if not remains and not may_have_taken:
            yield "vanished"
        for missed in some(["rd", "in"], "none"):
            excused = any(take.began <= missed.ended for take in may_have_taken)
            if written.ended < missed.began and not excused:
                yield "was missed"
