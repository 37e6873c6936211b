"""Libraries from --emit library, and their clients."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import RATE, ROOT, run, unsanitized
from shipping import CLIENT, LAST_TEXT, Shipped, files_of, pipe, pkg_config


@unsanitized
def test_a_library_shows_its_calls_alone_and_cannot_print_or_exit(shipped: Shipped) -> None:
    folder = shipped("speech", "--emit=library")
    calls = set(
        re.findall(r"^\w[\w *]*\b(speech_\w+)\(", (folder / "include/speech.h").read_text(), re.MULTILINE)
    )
    for options in (("-g", folder / "lib/libspeech.a"), ("-D", folder / "lib/libspeech.so")):
        assert set(run("nm", "-j", "--defined-only", *options).stdout.split()) == calls
        wanted = run("nm", "-j", "--undefined-only", *options).stdout
        assert "calloc" in wanted
        assert not re.search(
            r"(?m)exit|abort|assert|raise|kill|^v?f?printf|put[sc]|perror|write|std(out|err)", wanted
        )
    needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", folder / "lib/libspeech.so").stdout)
    assert set(needed) == {"libc.so.6", "libm.so.6"}
    run(
        "c++",
        "-fsyntax-only",
        "-Wall",
        "-Wpedantic",
        "-Werror",
        "-xc++",
        "-include",
        folder / "include/speech.h",
        os.devnull,
    )


@unsanitized
@pytest.mark.parametrize("suffix", ["a", "so"])
def test_two_models_run_on_threads_without_allocating(
    shipped: Shipped, pcm: bytes, suffix: str, tmp_path: Path
) -> None:
    folders = [shipped("speech", "--emit=library"), shipped("live", "--emit=library", "--batch-size=2")]
    flags = [f"-I{folder}/include" for folder in folders] + [f"{f}/lib/lib{f.name}.{suffix}" for f in folders]
    flags += [f"-Wl,-rpath,{folder}/lib" for folder in folders]
    run("cc", Path(__file__).with_name("two_libraries.c"), *flags, "-lm", "-pthread", "-o", tmp_path / "both")
    assert pipe(pcm, tmp_path / "both") == 4 * f"{LAST_TEXT}\n" + "some allocations to open, 0 to run\n"
    # Several windows.
    long = pipe(5 * pcm, tmp_path / "both").splitlines()
    assert long[0] == pipe(5 * pcm, shipped("speech"), "transcribe", "--raw=s16le", "-").strip()
    assert long[-1].endswith(" 0 to run")


@unsanitized
def test_the_c_client_builds_with_pkg_config_and_cmake(shipped: Shipped, pcm: bytes, tmp_path: Path) -> None:
    folder = shutil.copytree(shipped("speech", "--emit=library"), tmp_path / "moved")
    (file,) = files_of(pipe(pcm, shipped("speech"), "transcribe", "--raw=s16le", "--json", "-"))
    source, package = ROOT / "examples/client.c", folder / "lib/pkgconfig/speech.pc"
    run(
        "cc",
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-Werror",
        source,
        *pkg_config(package),
        "-o",
        tmp_path / "client",
    )
    lines = pipe(pcm, tmp_path / "client", env={"LD_LIBRARY_PATH": folder / "lib"})
    assert re.sub(r"\t[\d.]+(\t[abc])", r"\1", lines) == "".join(
        "{start:.3f}\t{end:.3f}\t{text}\n".format(**word) for word in file["words"]
    )
    project = "cmake_minimum_required(VERSION 3.20)\nproject(client C)\nfind_package(speech REQUIRED)\n"
    for kind in ("shared", "static"):
        project += f'add_executable({kind} "{source}")\ntarget_link_libraries({kind} speech::{kind})\n'
    (tmp_path / "CMakeLists.txt").write_text(project)
    run("cmake", "-GNinja", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={folder}")
    run("cmake", "--build", tmp_path / "build")
    assert pipe(pcm, tmp_path / "build/shared") == pipe(pcm, tmp_path / "build/static") == lines


@unsanitized
def test_the_python_client(shipped: Shipped, recording: Path) -> None:
    library = shipped("live", "--emit=library", "--batch-size=2") / "lib/liblive.so"
    assert run(sys.executable, ROOT / "examples/client.py", library, recording).stdout == f"{LAST_TEXT}\n"
    samples = CLIENT["read_wav"](recording, RATE)
    with CLIENT["Recognizer"](library) as recognizer:
        whole = recognizer.transcribe(samples)
        pieces = [recognizer.feed([sample]) for sample in samples] + [recognizer.finish()]
        tokens = [(token, fed / RATE) for fed, piece in enumerate(pieces, 1) for token in piece.tokens]
        assert [(token.id, token.start) for token, _ in tokens] == [(t.id, t.start) for t in whole.tokens]
        assert all(now - token.start <= recognizer.info.look_ahead_seconds + 1e-9 for token, now in tokens)
        assert "".join(piece.text for piece in pieces) == whole.text == LAST_TEXT
        assert [word.text for piece in pieces for word in piece.words] == LAST_TEXT.split()
        assert recognizer.transcribe([]).text == ""
        with pytest.raises(RuntimeError, match="sample 1 of the recording is not finite"):
            recognizer.feed([0, np.inf])
    with CLIENT["Recognizer"](library, CLIENT["Options"](beam=4)) as recognizer:
        assert [recognizer.transcribe(samples)] == recognizer.hypotheses()[:1]
    with CLIENT["Recognizer"](library, CLIENT["Options"](max_tokens=3)) as recognizer:
        with pytest.raises(RuntimeError, match="raise the option max_tokens"):
            recognizer.transcribe(samples)
        assert recognizer.transcribe(CLIENT["read_wav"](recording.with_name("3.wav"), RATE)).text == "abc"
    for field in ("threads", "beam", "device", "max_tokens"):
        with pytest.raises(RuntimeError, match=r"-1|negative"):
            CLIENT["Recognizer"](library, CLIENT["Options"](**{field: -1}))
