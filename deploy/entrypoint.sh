#!/bin/sh
# numba reads only a cache that it may also write, so the image's is copied to /tmp.
if [ ! -d "$NUMBA_CACHE_DIR" ]; then
    copy=$(mktemp -d) && cp -R /opt/stream-detect/compiled/. "$copy" && mv -T "$copy" "$NUMBA_CACHE_DIR"
fi
exec stream-detect "$@"
