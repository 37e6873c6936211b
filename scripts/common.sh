# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# Python compiles the few modules that are imported and keeps them, so pip need not compile them all.
unset PYTHONDONTWRITEBYTECODE
build=$(realpath -m "${STAPES_BUILD:-build}")

say() { printf '== %s\n' "$*" >&2; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those of the Debian packages that are missing. What it cannot install it names, and then goes on,
# because the same software may be there from another source.
install_packages() {
  local package missing=() offered=() others=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *'ok installed'* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ! command -v apt-get >/dev/null; then
    say "This is not Debian. Install your system's equivalents of these, if you have not: ${missing[*]}"
    return 0
  fi
  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    say "There is no sudo. As root, run: apt-get update && apt-get install ${missing[*]}"
    return 0
  fi
  say "Installing ${missing[*]}"
  [[ ${has_package_lists:-} ]] || as_root apt-get -qq update >&2 || say "Some package lists could not be updated"
  has_package_lists=yes
  for package in "${missing[@]}"; do
    if [[ $(apt-cache madison "$package") ]]; then offered+=("$package"); else others+=("$package"); fi
  done
  if ((${#offered[@]})); then
    as_root env DEBIAN_FRONTEND=noninteractive \
      apt-get -qq -y -o DPkg::Lock::Timeout=300 install --no-install-recommends "${offered[@]}" >/dev/null
  fi
  ((${#others[@]} == 0)) || say "apt does not offer ${others[*]}. See 'Other systems' in docs/development.md"
}

# install_python_packages VENV REQUIREMENTS [PIP_OPTION...] makes the virtual environment if need be, and fills it once.
install_python_packages() {
  local venv=$1 requirements=$2 installed
  installed=$venv/installed-$(basename "$requirements")
  if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3 python3-venv
    python3 -m venv --clear "$venv"
  fi
  cmp -s "$requirements" "$installed" && return
  say "Installing $requirements in $venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements" "${@:3}" >&2
  cp "$requirements" "$installed"
}

# What both the tests and the linters need.
install_development_tools() {
  install_packages clang-format-14 clang-tidy-14 shellcheck
  install_python_packages "$build/venv" tests/requirements.txt --no-compile
}

# Where there is no CUDA toolkit, installs NVIDIA's packages of nvcc, ptxas and their headers, and points to them.
provide_cuda_tools() {
  local searched=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
  PATH=$searched hash nvcc ptxas 2>/dev/null && return
  install_python_packages "$build/cuda-venv" tests/requirements-cuda.txt --no-deps
  CUDA_HOME=$(echo "$build"/cuda-venv/lib/python3*/site-packages/nvidia/cu13)
  ln -sfn lib "$CUDA_HOME/lib64" # Where nvcc looks.
  export CUDA_HOME PATH=$CUDA_HOME/bin:$PATH
}

# Open MPI for the tests of replicas, and NCCL's header, which the runtime's declarations are checked against.
provide_collectives() {
  install_packages openmpi-bin libopenmpi-dev iproute2
  [[ -f ${NCCL_HOME:-/usr}/include/nccl.h || -f /usr/local/include/nccl.h ]] && return
  install_python_packages "$build/cuda-venv" tests/requirements-nccl.txt --no-deps
  NCCL_HOME=$(echo "$build"/cuda-venv/lib/python3*/site-packages/nvidia/nccl)
  export NCCL_HOME
}

# Installs the compiler's dependencies and configures the build folder. Arguments go to CMake.
configure() {
  install_packages build-essential cmake ninja-build pkg-config libmlir-22-dev llvm-22-dev libyaml-dev \
    libhdf5-dev libsndfile1-dev libsoxr-dev libsentencepiece-dev libjansson-dev libutf8proc-dev libxxhash-dev \
    zlib1g-dev libcmocka-dev libmimalloc-dev
  cmake -S . -B "$build" -G Ninja --log-level=WARNING "$@" >&2
}
