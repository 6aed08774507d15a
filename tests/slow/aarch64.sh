#!/bin/bash
# Cross-compiles for aarch64 and runs the official suite under qemu-user.
source "$(dirname "$0")/common.bash"
need_packages g++-aarch64-linux-gnu qemu-user

# The arm64 libraries are unpacked into a folder, which leaves the system's packages alone.
sysroot=$root/build-aarch64/sysroot
if [[ ! -d $sysroot ]]; then
  mkdir -p "$scratch"/{lists,archives}/partial "$scratch/sysroot" build-aarch64
  touch "$scratch/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
    -o APT::Sandbox::User="$(id -un)" -o Dir::State::Lists="$scratch/lists"
    -o Dir::State::Status="$scratch/status" -o Dir::Cache="$scratch")
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends libprotobuf-dev libspdlog-dev libxxhash-dev \
    libfmt-dev libhwy-dev libcli11-dev nlohmann-json3-dev zlib1g-dev libre2-dev libutf8proc-dev \
    libjpeg-dev libspng-dev libwebp-dev libopenjp2-7-dev libtiff-dev
  # The cross compiler has its own copy of these, which another release's would not match.
  rm "$scratch"/archives/libc6-dev_*.deb
  for package in "$scratch"/archives/*.deb; do dpkg -x "$package" "$scratch/sysroot"; done
  find "$scratch/sysroot" -type l -lname '/*' | while read -r link; do
    ln -sfn "$sysroot$(readlink "$link")" "$link"
  done
  mv "$scratch/sysroot" "$sysroot"
fi

export PKG_CONFIG_SYSROOT_DIR=$sysroot
export PKG_CONFIG_LIBDIR=$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig:$sysroot/usr/share/pkgconfig
build_onnx_run build-aarch64 -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
  -DCMAKE_SYSROOT="$sysroot" -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER \
  -DCMAKE_FIND_ROOT_PATH_MODE_{LIBRARY,INCLUDE,PACKAGE}=ONLY
official_suite "default or unoptimised" qemu-aarch64 -L "$sysroot" "$root/build-aarch64/bin/onnx-run"
