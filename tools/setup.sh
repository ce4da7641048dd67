# Installs what is missing, and only that. Sourced from the top of the checkout by the scripts that
# need it. All that it prints goes to standard error. It keeps to what macOS's bash 3.2 has.

say() { printf 'ferry: %s\n' "$*" >&2; }
die() { say "$@"; exit 1; }

# need_packages PACKAGE...: Debian packages. Elsewhere, CMake fetches or names what it cannot find.
need_packages() {
  command -v dpkg-query >/dev/null || return 0
  local package missing=()
  for package in "$@"; do
    dpkg-query -W -f='${Status}\n' "$package" 2>/dev/null | grep -q ' installed$' || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  local as_root=() by_hand="sudo apt-get update && sudo apt-get install ${missing[*]}"
  if ((EUID != 0)); then
    # A password can be asked for only on a terminal.
    command -v sudo >/dev/null && { [[ -t 0 ]] || sudo -n true 2>/dev/null; } ||
      die "some packages are missing; run: $by_hand"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  "${apt[@]}" update >&2 || say "could not refresh every package list"
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" </dev/null >&2 ||
    die "that failed; run: $by_hand"
}

# need_formulae FORMULA...: the same for Homebrew, on a Mac that has it.
need_formulae() {
  [[ $(uname) == Darwin ]] && command -v brew >/dev/null || return 0
  local formula prefix missing=()
  prefix=$(brew --prefix)
  for formula in "$@"; do
    [[ -e $prefix/opt/$formula ]] || missing+=("$formula")
  done
  ((${#missing[@]})) || return 0
  say "installing ${missing[*]}"
  brew install --quiet "${missing[@]}" </dev/null >&2 ||
    die "that failed; run: brew install ${missing[*]}"
}

# need_program PROGRAM PACKAGE [FORMULA]: the package, unless the program has come from somewhere else.
need_program() {
  command -v "$1" >/dev/null || { need_packages "$2" && need_formulae ${3+"$3"}; }
  command -v "$1" >/dev/null || die "$1 is missing; install it and try again"
}

# need_cuda: CUDA 13's headers and nvcc, from PyPI into build/cuda unless a toolkit has them.
need_cuda() {
  [[ $(uname) == Linux ]] || return 0
  local root wheels=$PWD/build/cuda
  for root in "${CUDA_HOME-}" /usr/local/cuda /opt/cuda "$wheels/nvidia/cu13"; do
    if [[ -x $root/bin/nvcc ]] && grep -qsE '^#define CUDA_VERSION (1[3-9]|[2-9][0-9])' "$root/include/cuda.h"; then
      export CUDA_HOME=$root
      return
    fi
  done
  need_venv
  say "installing CUDA's headers and compiler"
  build/venv/bin/python -m pip install --quiet --upgrade --target "$wheels" \
    nvidia-{cuda-runtime,cuda-nvcc,cuda-crt,cuda-cccl,nvvm}'==13.0.*' >&2
  export CUDA_HOME=$wheels/nvidia/cu13
}

# need_webgpu: wgpu-native and its headers in build/wgpu, and a Vulkan driver if there is none.
need_webgpu() {
  if [[ $(uname) == Linux ]]; then
    need_packages libvulkan1
    compgen -G '/usr/share/vulkan/icd.d/*' >/dev/null || compgen -G '/etc/vulkan/icd.d/*' >/dev/null ||
      need_packages mesa-vulkan-drivers
  fi
  local folder=$PWD/build/wgpu
  [[ ! -e $folder/include/wgpu.h && ! -e $folder/wgpu/resources/wgpu.h ]] || return 0
  say "installing wgpu-native"
  need_venv
  build/venv/bin/python -m pip install --quiet --retries 1 --no-deps --only-binary :all: \
    --target "$folder" wgpu==0.33.0 >&2 || die "wgpu-native could not be installed"
}

# need_servers: nginx and MinIO in build/servers, from conda-forge. Debian has no server of S3, and
# its nginx would start as a service on every address.
need_servers() {
  [[ ! -x build/servers/sbin/nginx || ! -x build/servers/bin/minio ]] || return 0
  command -v micromamba >/dev/null || die "nginx and MinIO take micromamba to install"
  say "installing nginx and MinIO"
  micromamba create --yes --quiet --prefix "$PWD/build/servers" --override-channels \
    --channel conda-forge minio-server nginx openssl >&2 || die "they could not be installed"
}

need_build_tools() {
  # Without Apple's tools, c++ and python3 are there but only offer to install them.
  [[ $(uname) != Darwin ]] || xcode-select -p >/dev/null 2>&1 ||
    die "Apple's compiler is missing; run: xcode-select --install"
  need_program "${CXX:-c++}" g++
  need_program cmake cmake cmake
  need_program ninja ninja-build ninja
  need_packages libfmt-dev libhwy-dev libxxhash-dev nlohmann-json3-dev
  need_formulae fmt highway nlohmann-json xxhash
  if [[ -e /dev/nvidiactl || -e /dev/dxg ]]; then need_cuda; fi
}

need_test_tools() {
  need_build_tools
  need_packages libcurl4-openssl-dev libgmock-dev libgtest-dev librapidcheck-dev libvulkan-dev \
    mesa-vulkan-drivers
  need_program pkg-config pkg-config pkgconf
  need_cuda
  need_webgpu
}

need_venv() {
  [[ ! -x build/venv/bin/pip ]] || return 0
  need_formulae python  # Apple's own is too old for the requirements.
  need_program python3 python3
  python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
  python3 -m venv build/venv >&2
}

# need_python REQUIREMENTS: installs them into build/venv, and puts that first on the PATH.
need_python() {
  local venv=$PWD/build/venv
  need_venv
  local installed=$venv/installed-${1//\//-}
  if ! cmp -s "$1" "$installed"; then
    say "installing $1"
    "$venv/bin/python" -m pip install --quiet --no-compile -r "$1" >&2
    cp "$1" "$installed"
  fi
  PATH=$venv/bin:$PATH
  unset PYTHONDONTWRITEBYTECODE  # Or else each process that imports PyTorch would compile it.
}

# need_llama: llama.cpp from conda-forge in build/llama, if there is a micromamba to install it.
need_llama() {
  [[ ! -x build/llama/bin/llama-quantize ]] && command -v micromamba >/dev/null || return 0
  say "installing llama.cpp"
  micromamba create --yes --quiet --prefix "$PWD/build/llama" --channel conda-forge \
    'llama.cpp>=9222' >&2 || say "going on without it"
}

# need_oracles: the makers' own decoders. Of each package in build/oracles the tests use one module,
# so it comes without its dependencies, some of which are too old for the tests' PyTorch.
need_oracles() {
  need_llama
  ! cmp -s tests/oracles.txt build/oracles/installed || return 0
  need_venv
  say "installing tests/oracles.txt"
  build/venv/bin/python -m pip install --quiet --no-compile --no-deps --only-binary :all: \
    --upgrade --target build/oracles -r tests/oracles.txt >&2 &&
    cp tests/oracles.txt build/oracles/installed || say "going on without them"
}

# need_python_build: what the Python package is built with.
need_python_build() {
  need_python python/requirements.txt
  [[ -e $(python -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] ||
    need_packages python3-dev
}

# with_python PRESET: has the preset build the Python package too, into build/python.
with_python() {
  need_python_build
  cmake --preset "$1" --log-level=WARNING -DFERRY_BUILD_PYTHON=ON \
    -DPython_EXECUTABLE="$PWD/build/venv/bin/python" >&2
}

# build PRESET [TARGET...]
build() {
  local preset=$1
  shift
  (($#)) || set -- all
  cmake --preset "$preset" --log-level=WARNING >&2
  cmake --build --preset "$preset" --target "$@" >&2
}

# pytest_in_parallel ARGUMENT...: each process takes whole files, whose tests share their servers.
# Many tests wait for servers and children, so there is one process more than there are cores.
pytest_in_parallel() {
  pytest --numprocesses $(($(getconf _NPROCESSORS_ONLN) + 1)) --maxprocesses 4 --dist loadfile "$@"
}
