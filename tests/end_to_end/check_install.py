"""What scripts/check-install runs. Its name keeps it out of the usual tests."""

import os
import pty
import re
import select
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, run
from installed import check_files, check_work, hiding


@pytest.fixture(scope="module")
def products(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder with an installation and the packages, from a clone that is gone."""
    folder = tmp_path_factory.mktemp("products")
    clone = folder / "my clone"
    run("git", "-c", f"safe.directory={ROOT}/.git", "clone", ROOT.as_uri(), clone)
    run("env", "-u", "STAPES_BUILD", "scripts/build", cwd=clone)
    run("cmake", "--install", "build", "--prefix", folder / "prefix", cwd=clone)
    run("cpack", cwd=clone / "build")
    assert run("git", "status", "--porcelain", cwd=clone).stdout == ""
    for pattern, name in (("*.tar.gz", "stapes.tar.gz"), ("*.deb", "stapes.deb")):
        (package,) = (clone / "build").glob(pattern)
        package.rename(folder / name)
    shutil.rmtree(clone)
    return folder


def test_cmake_installs_a_clone(products: Path, corpus: Path, tmp_path: Path) -> None:
    check_files(products / "prefix")
    check_work(products / "prefix/bin/stapes", corpus, tmp_path / "work", hiding(ROOT))


def test_the_tarball(products: Path, corpus: Path, tmp_path: Path) -> None:
    run("tar", "-xf", products / "stapes.tar.gz", "-C", tmp_path)
    (prefix,) = tmp_path.iterdir()
    check_files(prefix)
    check_work(prefix / "bin/stapes", corpus, tmp_path / "work", hiding(ROOT))


def test_the_deb_brings_all_that_it_needs(products: Path, corpus: Path, tmp_path: Path) -> None:
    root, package = tmp_path / "root", products / "stapes.deb"
    sources = run("apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) $(COMPONENT)").stdout
    debian = sorted({line for line in sources.splitlines() if re.search(r" bookworm\S* main$", line)})
    settings = [f"--aptopt={line}" for line in run("apt-config", "dump", "Acquire::http").stdout.splitlines()]
    # The hook lets dpkg, within the new root, see the package's file.
    settings += ["--hook-dir=/usr/share/mmdebstrap/hooks/file-mirror-automount", f"--include={package}"]
    run("mmdebstrap", "--variant=apt", *settings, "bookworm", root, *debian)
    inside = ("unshare", "--pid", "--fork", "--mount-proc", f"--root={root}", "--wd=/work")
    try:
        check_files(root / "usr")
        assert (root / "usr/share/zsh/vendor-completions/_stapes").exists()
        check_work("stapes", corpus, root / "work", (*inside, "env", "-i", "PATH=/usr/bin", "HOME=/root"))
        run(*inside, "dpkg", "--purge", "stapes")
        assert not list((root / "usr").rglob("*stapes*"))
    finally:
        shutil.rmtree(root)


def test_man_finds_the_page_and_has_no_warning(products: Path) -> None:
    done = run(
        "env", "-u", "MANPATH", f"PATH={products}/prefix/bin:/usr/bin", "man", "--warnings=w", "stapes"
    )
    assert "--bundle DIR" in done.stdout
    assert done.stderr == ""


SETUPS = {
    "bash --norc": "source {share}/bash-completion/completions/stapes",
    "zsh -f": "fpath=({share}/zsh/site-functions $fpath); autoload compinit; compinit -u -D",
    "zsh -f -i": "autoload compinit; compinit -u -D; source <({share}/../bin/stapes completion zsh)",
    "fish --no-config": "source {share}/fish/vendor_completions.d/stapes.fish",
}
TYPED = {
    "doc\t": "doctor",
    "compile con\t--tar\tcu\t": "compile config.yml --target cuda",
    "compile --emit=sta\t-o con\t": "compile --emit stablehlo -o config.yml",
    "compile --bundle co\t": "compile --bundle corpus",
    "train --data=con\t--device-type g\t": "train --data config.yml --device-type gpu",
    "completion fi\t": "completion fish",
}


@pytest.mark.parametrize("shell", SETUPS)
def test_the_tab_key_completes(products: Path, shell: str, tmp_path: Path) -> None:
    """A stand-in for stapes notes the words that it gets."""
    (tmp_path / "corpus").mkdir()
    (tmp_path / "config.yml").touch()
    (tmp_path / "stapes").write_text('#!/bin/sh\necho "$*" >>log\n')
    (tmp_path / "stapes").chmod(0o755)
    lines = [
        SETUPS[shell].format(share=products / "prefix/share"),
        *(f"stapes {keys}" for keys in TYPED),
        "exit",
    ]
    environment = {"PATH": f"{tmp_path}:/usr/bin", "HOME": str(tmp_path), "TERM": "xterm"}
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(
        ["setsid", "--ctty", *shell.split()], cwd=tmp_path, env=environment, **streams
    ) as process:
        for line in lines:
            while select.select([keyboard], [], [], 1)[0]:
                os.read(keyboard, 1 << 16)
            os.write(keyboard, f"{line}\n".encode())
        while process.poll() is None and select.select([keyboard], [], [], 5)[0]:
            os.read(keyboard, 1 << 16)
        process.kill()
    os.close(keyboard)
    os.close(terminal)
    heard = (tmp_path / "log").read_text().replace("=", " ").replace("/", "")
    assert heard.splitlines() == list(TYPED.values())
