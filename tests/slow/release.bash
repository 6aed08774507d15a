# Shared by the checks of what `tools/dev dist` makes.
source "$(dirname "${BASH_SOURCE[0]}")/common.bash"

# at_most BYTES FILE...
at_most() {
  local file
  for file in "${@:2}"; do
    echo "$(stat -Lc%s "$file") of $1 bytes: $file"
    (($(stat -Lc%s "$file") <= $1)) || return 1
  done
}

# Each file needs the C and C++ runtimes alone, as they were in 2018.
loads_on_old_linux() {
  local file needs
  for file in "$@"; do
    needs=$(readelf --wide --dynamic --version-info "$file")
    [[ $needs == *GLIBC_2* ]] || return 1
    if grep NEEDED <<<"$needs" | grep -vE '\[(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)|ld-linux.*)\.so' ||
      grep -E 'Name: (GLIBC_(2\.(29|[3-9][0-9])|ABI)|GLIBCXX_3\.4\.(2[5-9]|[3-9][0-9])|CXXABI_1\.3\.1[2-9])' <<<"$needs"; then
      echo "$file needs that" >&2
      return 1
    fi
  done
}

# Makes $old, a root file system with glibc 2.28, GCC 8's runtime, the examples and nothing else.
make_old_root() {
  local packages=$root/build-old-linux
  conda_environment "$packages" --no-deps sysroot_linux-64=2.28 libstdcxx-ng=8.5 libgcc-ng=8.5
  old=$scratch/old
  mkdir -p "$old"/{lib64,tmp}
  cp -a "$packages"/x86_64-conda-linux-gnu/sysroot/lib64/{ld-*,lib{c,m,dl,rt,util,pthread}[.-]*} "$old/lib64"
  cp -L "$packages"/lib/{libstdc++.so.6,libgcc_s.so.1} "$old/lib64"
  cp -r examples "$old"
}
