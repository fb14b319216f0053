#!/bin/sh
# Builds the static binary of the archives and the image, from the repository's
# root. The same source, version and Go release give the same bytes.
set -eu
[ $# -eq 4 ] || { echo "usage: $0 OS ARCH VERSION OUTPUT" >&2; exit 2; }

# grpcnotrace leaves out templates, which would keep every method in the binary.
CGO_ENABLED=0 GOOS=$1 GOARCH=$2 exec "${GO:-go}" build -tags grpcnotrace -trimpath -buildvcs=false \
  -ldflags "-s -w -X main.version=$3" -o "$4" ./cmd/keyrail
