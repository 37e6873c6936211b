"""Turns the rounds into figures, and the figures into Markdown tables."""

import statistics
from typing import Any

from contenders import Program, Round

Figures = dict[str, Any]


def summarize_rounds(rounds: list[Round]) -> Figures:
    times = [each.step_seconds for each in rounds]
    return {
        "step_seconds": statistics.median(times),
        "rounds": times,
        "peak_resident_bytes": max(each.peak_resident_bytes for each in rounds),
    }


def summarize_model(
    program: Program, ours: list[Round], theirs: dict[str, list[Round]], peak_gflops: float | None
) -> Figures:
    stapes = summarize_rounds(ours)
    peers = {name: summarize_rounds(rounds) for name, rounds in theirs.items()}
    for peer in peers.values():
        peer["ratio"] = peer["step_seconds"] / stapes["step_seconds"]
    gflops = program.flops / stapes["step_seconds"] / 1e9
    return stapes | {
        "ratio": min(peer["ratio"] for peer in peers.values()),
        "flops": program.flops,
        "gflops": gflops,
        "share_of_peak": gflops / peak_gflops if peak_gflops else None,
        "planned_bytes": program.planned_bytes,
        "cold_compile_seconds": program.cold_compile_seconds,
        "cached_compile_seconds": program.cached_compile_seconds,
        "peers": peers,
    }


def format_table(rows: list[dict[str, str]]) -> str:
    widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in rows[0]}
    titles, rules = (
        {title: title for title in widths},
        {title: "-" * width for title, width in widths.items()},
    )
    lines = (
        " | ".join(row[title].ljust(width) for title, width in widths.items())
        for row in [titles, rules, *rows]
    )
    return "\n".join(f"| {line} |" for line in lines)


def timing_cells(figures: Figures) -> dict[str, str]:
    rounds = figures["rounds"]
    return {
        "Step (range), s": f"{figures['step_seconds']:.3f} ({min(rounds):.3f}-{max(rounds):.3f})",
        "Ratio": f"{figures['ratio']:.2f}x",
        "Resident MB": f"{figures['peak_resident_bytes'] / 1e6:.0f}",
    }


def format_report(report: Figures) -> str:
    ours, theirs = [], []
    for model, figures in report["models"].items():
        share = f" ({figures['share_of_peak']:.0%} of peak)" if figures["share_of_peak"] else ""
        ours.append(
            {
                "Model": model,
                **timing_cells(figures),
                "Planned MB": f"{figures['planned_bytes'] / 1e6:.0f}",
                "GFLOP/s": f"{figures['gflops']:.0f}{share}",
                "Cold compile, s": f"{figures['cold_compile_seconds']:.1f}",
                "Cached, s": f"{figures['cached_compile_seconds']:.1f}",
            }
        )
        theirs += [
            {"Model": model, "Peer": name, **timing_cells(peer)} for name, peer in figures["peers"].items()
        ]
    peak = f", peak {report['peak_gflops']:.0f} GFLOP/s" if report["peak_gflops"] else ""
    heading = (
        "{processor}, {threads} threads{peak}. {batch} utterances of {seconds:g} s and {tokens} tokens.\n"
        "Ratio: a peer's step time over that of stapes; in the first table, the fastest peer's."
    ).format(**report, peak=peak)
    return "\n\n".join([heading, format_table(ours), format_table(theirs)])
