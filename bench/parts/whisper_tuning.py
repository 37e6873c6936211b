"""A step of fine-tuning all of whisper-tiny, beside PyTorch's with transformers."""

import statistics

from agreement import download
from contenders import transcript_of, write_manifest
from peers import Contest, Mode, Peer
from report import Report, median_and_range, megabytes

from parts import Setup, note_failures
from parts.whisper import ENGLISH, PEER_SCRIPTS

MODES = ("eager", "compile")
SPEED_BAR, LOSS_BAR = 1.5, 1e-3
LEARNING_RATE, WEIGHT_DECAY = 1e-5, 0.01
WINDOW_SECONDS, SPECIAL_TOKENS = 30, 4  # The language, the task, "no timestamps" and the end.


def measure(setup: Setup, report: Report) -> None:
    model = download(setup, "openai/whisper-tiny")
    work, seconds = setup.workload, min(setup.workload.seconds, WINDOW_SECONDS)
    words = max(1, work.tokens - SPECIAL_TOKENS)
    manifest = write_manifest(setup.compiler.new_folder(), [(seconds, transcript_of(words))] * work.batch)
    adamw = (
        f"{{class_name: AdamW, config: {{learning_rate: {LEARNING_RATE:f}, weight_decay: {WEIGHT_DECAY}}}}}"
    )
    program = setup.compiler.compile_cold(
        *("tiny", model, ENGLISH, "--json", f"--set=learning_config.optimizer_config={adamw}"),
        *(f"--batch-size={work.batch}", f"--buckets={seconds:g}x{words + SPECIAL_TOKENS}"),
    )

    def start(mode: Mode) -> Peer:
        arguments = (mode.execution, model, manifest, setup.threads, LEARNING_RATE, WEIGHT_DECAY)
        peer = setup.peers.serve(mode, PEER_SCRIPTS / "fine_tuning.py", *arguments)
        peer.step()
        return peer

    contest = Contest("whisper-tiny", start, Peer.step)
    compiles = Mode("torch", "compile") in setup.peers.modes
    peer = contest.run([Mode("torch", mode) for mode in MODES if compiles or mode != "compile"])
    note_failures(report, contest)
    runs, theirs = [], []
    for _ in range(setup.rounds):
        runs.append(program.train(manifest, "--steps", work.steps))
        theirs.append(statistics.median(peer.step() for _ in range(work.steps - 1)))
    peer.stop()
    ours, resident = [run.step_seconds for run in runs], max(run.resident_bytes for run in runs)
    ratio = statistics.median(theirs) / statistics.median(ours)
    difference = max(
        abs(own / peers - 1) for own, peers in zip(runs[0].losses, peer.reply["losses"], strict=False)
    )
    report.figures |= {
        "stapes_rounds": ours,
        "peer": peer.mode.name,
        "peer_rounds": theirs,
        "ratio": ratio,
        "resident_bytes": resident,
        "compile_seconds": program.cold_seconds,
        "trials": contest.figures(),
    }
    row = {
        "stapes": median_and_range(ours),
        "Resident MB": megabytes(resident),
        "Fastest peer": peer.mode.name,
        "Its step": median_and_range(theirs),
        "Ratio": report.at_least("the speed of fine-tuning whisper-tiny", ratio, SPEED_BAR, "{:.2f}x"),
        "Losses differ by": report.at_most("the difference of its losses", difference, LOSS_BAR, "{:.0e}"),
    }
    report.add_row("A step of fine-tuning whisper-tiny, in seconds:", row)
    for mode, trial in contest.trials.items():
        row = {"Mode": mode.name, "Version": trial.version, "Step, s": f"{trial.seconds:.2f}"}
        report.add_row("PyTorch's trials:", row | {"Resident MB": megabytes(trial.resident_bytes)})
