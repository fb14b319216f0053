#!/bin/sh
# Writes an archive for each platform, and their checksums, to dist/ in place of
# what was there. Run it as `make dist`, in a git checkout.
set -eu
[ $# -ge 2 ] || { echo "usage: $0 VERSION OS/ARCH..." >&2; exit 2; }
version=$1
shift
case $version in
'' | *[!0-9A-Za-z.+-]*)
  echo "the version is '$version': set VERSION to letters, digits, '.', '+' and '-', such as v1.2.0" >&2
  exit 2
  ;;
esac

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/dist"

for platform; do
  os=${platform%/*} arch=${platform#*/}
  name=keyrail_${version}_${os}_${arch}
  deploy/build.sh "$os" "$arch" "$version" "$work/keyrail"
  # Unlike tar, git fixes the order, the owner and the times on every system.
  git -c tar.umask=022 archive --prefix="$name/" --add-file="$work/keyrail" \
    -o "$work/dist/$name.tar.gz" HEAD README.md CHANGELOG.md docs
  echo "dist/$name.tar.gz"
done
(cd "$work/dist" && shasum -a 256 -- *.tar.gz >SHA256SUMS)

rm -rf dist
mv "$work/dist" dist
