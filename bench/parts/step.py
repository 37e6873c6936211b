"""A training step's time beside the fastest peer, and its memory beside the leanest."""

import statistics
from dataclasses import astuple

from peers import SCRIPTS, Contest, Mode, Peer
from report import Report, median_and_range, megabytes

from parts import Setup, note_failures

SPEED_BARS = {"rnnt": 1.4, "conformer": 1.8, "conformer_ctc": 2.0, "deepspeech2": 1.3}
MEMORY_BARS = {"rnnt": 0.8, "conformer": 0.5, "conformer_ctc": 0.5, "deepspeech2": 0.8}
# The bars were set against these peaks, on this batch. A run whose peers are fatter does not loosen them.
USUAL_BATCH = (4, 8, 32)
LEANEST_BYTES = {"rnnt": 1.26e9, "conformer": 1.26e9, "conformer_ctc": 1.26e9, "deepspeech2": 1.66e9}


def report_memory(setup: Setup, report: Report, contest: Contest, resident: int) -> None:
    model = contest.model
    planned = setup.compiler.for_workload(model, setup.workload).plan["peak_bytes"]
    mode, trial = min(contest.trials.items(), key=lambda item: item[1].resident_bytes)
    leanest = float(trial.resident_bytes)
    if astuple(setup.workload)[:3] == USUAL_BATCH:
        leanest = min(leanest, LEANEST_BYTES[model])
    report.figures[model] |= {"resident_bytes": resident, "planned_bytes": planned}
    excess = abs(resident - planned)
    report.add_row(
        "Peak resident memory, in MB:",
        {
            "Model": model,
            "stapes": megabytes(resident),
            "Planned": megabytes(planned),
            "Difference": report.at_most(
                f"{model}'s distance from its plan, in MB,", excess / 1e6, 0.1 * planned / 1e6 + 50, "{:.0f}"
            ),
            "Leanest peer": f"{megabytes(trial.resident_bytes)}, {mode.name}",
            "Compared with": megabytes(leanest),
            "Share": report.at_most(
                f"{model}'s share of the leanest peer's memory",
                resident / leanest,
                MEMORY_BARS[model],
                "{:.0%}",
            ),
        },
    )


def measure_model(setup: Setup, report: Report, model: str) -> None:
    def start(mode: Mode) -> Peer:
        peer = setup.peers.start(mode, SCRIPTS / f"{mode.framework}_step.py", model, setup.workload)
        peer.step()
        return peer

    flops = setup.peers.needed_flops(model, setup.workload)
    setup.compiler.for_workload(model, setup.workload)
    contest = Contest(model, start, Peer.step)
    peer = contest.run(setup.peers.modes)
    note_failures(report, contest)
    runs, theirs = [], []
    # By turns, so that a change in the machine's speed falls on both alike.
    for _ in range(setup.rounds):
        runs.append(setup.compiler.time(model, setup.workload))
        theirs.append(statistics.median(peer.step() for _ in range(setup.workload.steps - 1)))
    peer.stop()
    ours = [run.step_seconds for run in runs]
    ratio = statistics.median(theirs) / statistics.median(ours)
    share = flops / 1e9 / statistics.median(ours) / setup.peak_gflops
    report.figures[model] = {
        "stapes_rounds": ours,
        "peer": peer.mode.name,
        "peer_rounds": theirs,
        "ratio": ratio,
        "flops": flops,
        "share_of_peak": share,
        "trials": contest.figures(),
    }
    report.add_row(
        "A step, in seconds, as the median and range of the rounds:",
        {
            "Model": model,
            "GFLOP": f"{flops / 1e9:.0f}",
            "stapes": median_and_range(ours),
            "Of peak": f"{share:.0%}",
            "Fastest peer": peer.mode.name,
            "Its step": median_and_range(theirs),
            "Ratio": report.at_least(
                f"{model}'s speed over the fastest peer's", ratio, SPEED_BARS[model], "{:.2f}x"
            ),
        },
    )
    report_memory(setup, report, contest, max(run.resident_bytes for run in runs))
    for mode, trial in contest.trials.items():
        row = {"Model": model, "Mode": mode.name, "Version": trial.version, "Step, s": f"{trial.seconds:.2f}"}
        report.add_row("The peers' trials:", row | {"Resident MB": megabytes(trial.resident_bytes)})


def measure(setup: Setup, report: Report) -> None:
    for model in setup.models:
        measure_model(setup, report, model)
