"""Records as Markdown. A ratio is the peer's time over ours, in the same round."""

from statistics import median

from benchmarks.limit import Work

CASES = ("Case", "Work", "unprior", "Fastest peer", "Ratio", "To transformers", "Of limit", "Peak")
PEERS = ("Case", "Peer", "Its time", "Ratio", "Rounds", "Notes")


def tables(records: list[dict]) -> str:
    timed = [record for record in records if "seconds" in record]
    rates = sorted({tuple(record["rates"]) for record in timed})
    limits = ", ".join(
        f"{flops / 1e9:.0f} GFLOP/s and {read / 1e9:.0f} GB/s" for flops, read in rates
    )
    peers = [_peer_row(record, peer) for record in timed for peer in record["peers"]]
    parts = [
        timed and f"The hardware's limit: {limits}.",
        _table(CASES, [_case_row(record) for record in timed]),
        _table(PEERS, peers),
        "\n".join(f"- `{record['name']}`: {note}" for record in records for note in _notes(record)),
    ]
    return "\n\n".join(filter(None, parts))


def line(record: dict) -> str:
    cells = _case_row(record)[2:] if "seconds" in record else []
    return " | ".join([record["name"], *cells, *_notes(record), f"took {record['took']:.0f} s"])


def _case_row(record: dict) -> list[str]:
    seconds = median(record["seconds"])
    others = [peer for peer in record["peers"] if peer["kind"] != "own"]
    fastest = _fastest(record, others)
    plain = _fastest(record, [peer for peer in others if peer["kind"] == "plain"])
    least = record["work"] and Work(*record["work"]).seconds(Work(*record["rates"]))
    slower = plain and median(_ratios(record, plain)) < 1
    return [
        f"`{record['name']}`",
        record["about"],
        "; ".join(filter(None, [_time(seconds), record["remark"]])),
        fastest["name"] + ", scaled" * (fastest["scale"] != 1) if fastest else "–",
        _ratio(record, fastest),
        _ratio(record, plain) + (" **slower**" if slower else ""),
        f"{least / seconds:.0%}" if least else "–",
        f"{record['peak'] / 1e9:.2f} GB",
    ]


def _peer_row(record: dict, peer: dict) -> list[str]:
    scaled = peer["scale"] != 1 and f"timed on a part, × {peer['scale']:.3g}"
    notes = [scaled, peer["remark"], peer["agrees"] is False and "**disagrees**"]
    return [
        f"`{record['name']}`",
        peer["name"],
        _time(median(peer["seconds"])),
        _ratio(record, peer),
        str(len(peer["seconds"])),
        "; ".join(filter(None, notes)),
    ]


def _notes(record: dict) -> list[str]:
    notes = [f"{kind}, {record[kind]}" for kind in ("skipped", "failed") if kind in record]
    notes += [f"without {name}, {why}" for name, why in record.get("absent", {}).items()]
    differing = (peer for peer in record.get("peers", ()) if peer["agrees"] is False)
    return notes + [f"**disagrees** with {peer['name']}, {peer['remark']}" for peer in differing]


def _fastest(record: dict, peers: list[dict]) -> dict | None:
    return min(peers, key=lambda peer: median(_ratios(record, peer)), default=None)


def _ratios(record: dict, peer: dict) -> list[float]:
    return [theirs / ours for theirs, ours in zip(peer["seconds"], record["seconds"], strict=False)]


def _ratio(record: dict, peer: dict | None) -> str:
    if peer is None:
        return "–"
    ratios = _ratios(record, peer)
    spread = f" ({min(ratios):.2f}–{max(ratios):.2f})" if ratios[1:] else ""
    return f"{median(ratios):.2f}{spread}"


def _time(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def _table(header: tuple[str, ...], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
