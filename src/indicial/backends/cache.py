"""A disk cache of bytes by key, for compiled code. Any trouble with it is only a miss.

`INDICIAL_CACHE_DIR` moves it from the user's cache folder, and `INDICIAL_CACHE=0` switches it off.
Processes share it without locks: an entry appears by an atomic rename, and carries a checksum.
"""

import hashlib
import os
import re
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from indicial.version import __version__

# Entries are spread over 16 shards, bounded separately so that a write lists only a few files.
SHARD_BYTES = 16 << 20
SHARD_ENTRIES = 256

_OUR_FILE = re.compile(r"[0-9a-f]{64}(\.\w+\.partial)?")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def make_key(*parts: str) -> str:
    """The key of whatever this version of Indicial makes from `parts`."""
    digest = hashlib.sha256()
    for part in (__version__, *parts):
        encoded = part.encode()
        digest.update(len(encoded).to_bytes(8, "little"))
        digest.update(encoded)
    return digest.hexdigest()


def folder() -> Path | None:
    """Where the cache is, or None if it is switched off."""
    if os.environ.get("INDICIAL_CACHE", "").strip().lower() in ("0", "off", "false", "no"):
        return None
    chosen = os.environ.get("INDICIAL_CACHE_DIR") or platformdirs.user_cache_dir("indicial")
    return Path(os.path.expanduser(chosen))


def get(key: str) -> bytes | None:
    """What was put under `key`, unless it is missing, damaged or open to another user."""
    if (root := folder()) is None:
        return None
    path = root / key[0] / key
    try:
        with open(path, "rb") as file:
            if not _is_private(os.fstat(file.fileno())):
                return None
            checksum, data = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    if checksum != _checksum(key, data):
        return None
    with suppress(OSError):
        os.utime(path)  # Eviction goes by the time of last use.
    return data


def put(key: str, data: bytes) -> None:
    """Stores `data` if it can, and drops the entries least recently used to make room."""
    if (root := folder()) is None or _CHECKSUM_BYTES + len(data) > SHARD_BYTES:
        return
    shard = root / key[0]
    with suppress(OSError):
        root.mkdir(0o700, parents=True, exist_ok=True)
        shard.mkdir(0o700, exist_ok=True)
        descriptor, partial = tempfile.mkstemp(".partial", f"{key}.", shard)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(key, data) + data)
            os.replace(partial, shard / key)
        except BaseException:
            with suppress(OSError):
                os.unlink(partial)
            raise
        _evict(shard)


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()  # With the key, a renamed file fails too.


def _is_private(status: os.stat_result) -> bool:
    """Entries are run as code, so nobody else may have been able to write them."""
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _evict(shard: Path) -> None:
    files = []
    for name in filter(_OUR_FILE.fullmatch, os.listdir(shard)):
        path = os.path.join(shard, name)
        with suppress(FileNotFoundError):  # Another process may be evicting too.
            status = os.stat(path)
            files.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for newer, (_, size, path) in enumerate(sorted(files, reverse=True)):
        total += size
        if total > SHARD_BYTES or newer >= SHARD_ENTRIES:
            with suppress(FileNotFoundError):
                os.unlink(path)
