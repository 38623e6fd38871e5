"""Holds one case's contest, in a process that does nothing else, and gives its record."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch
import transformers

from benchmarks.bench import Bench, Setup
from benchmarks.case import Case, Peer, Skip, find_case
from benchmarks.memory import peak_of
from benchmarks.timing import Lap, goes_again

OURS = "unprior"


def run_case(name: str, setup: Setup, out: Path) -> dict:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.backends.cuda.enable_cudnn_sdp(False)  # as unprior does: it plans anew for each length
    with ExitStack() as stack:
        try:
            return _hold(find_case(name), Bench(setup, out, stack, toy=setup.smoke))
        except Skip as reason:
            return {"skipped": str(reason)}


def _hold(case: Case, bench: Bench) -> dict:
    rehearsal = case.contest(replace(bench, toy=True)) if case.warm else None
    if rehearsal:
        rehearsal.ours()
    contest = case.contest(bench)
    first = contest.ours()
    peak = first.peak or _own_peak(bench.setup.device)  # before any peer is loaded

    laps, absent = {OURS: [first]}, {}
    for number, peer in enumerate(contest.peers):
        try:
            if rehearsal and peer.warm:
                rehearsal.peers[number].run()
            laps[peer.name] = [peer.run()]
        except Skip as reason:
            absent[peer.name] = str(reason)
    peers = [peer for peer in contest.peers if peer.name in laps]
    rivals = {OURS: contest.ours} | {peer.name: peer.run for peer in peers}

    rounds = bench.setup.rounds or bench.size(contest.rounds, None)

    def stays(name: str) -> bool:
        return goes_again(laps[name], contest.patience, rounds)

    while stays(OURS):
        for name in list(filter(stays, rivals)):
            laps[name].append(rivals[name]())
    return {
        "about": contest.about,
        "seconds": [lap.seconds for lap in laps[OURS]],
        "remark": laps[OURS][-1].remark,
        "peak": peak,
        "work": contest.work and contest.work(first.result),
        "peers": [_peer_record(peer, laps[peer.name], first) for peer in peers],
        "absent": absent,
    }


def _own_peak(device: str) -> int:
    return torch.cuda.max_memory_allocated() if device.startswith("cuda") else peak_of()


def _peer_record(peer: Peer, laps: list[Lap], ours: Lap) -> dict:
    agrees, how = peer.agreement(ours.result, laps[0].result) if peer.agreement else (None, "")
    return {
        "name": peer.name,
        "kind": peer.kind,
        "scale": peer.scale,
        "seconds": [lap.seconds * peer.scale for lap in laps],
        "agrees": agrees,
        "remark": "; ".join(filter(None, [laps[-1].remark, how])),
    }
