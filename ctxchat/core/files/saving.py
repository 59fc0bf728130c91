"""Gives a file new contents, and changes nothing else about it."""

import errno
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

# What makes replacement impossible, though the file itself can be written: a folder that is not
# ours to write in, an owner or attribute that is not ours to give, or a file that is a mount point.
_CANNOT_REPLACE = {errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY, errno.EINVAL, errno.ENOTSUP}
_DRAFT = ".ctxchat-{}.tmp"


def save_file(path: Path, data: bytes, new_mode: int = 0o666) -> None:
    """Replaces it atomically, if that can keep its owner, ACL, attributes and hard links.

    Otherwise it is overwritten in place. A failure raises OSError and leaves the old contents.
    """
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        return _replace(path, data, new_mode)
    # Only on Linux can Python copy an ACL and extended attributes.
    if sys.platform == "linux" and path.stat().st_nlink == 1:
        try:
            return _replace(path, data, 0o600)
        except OSError as error:
            if error.errno not in _CANNOT_REPLACE:
                raise
    return _overwrite(path, data)


def is_read_only(path: Path) -> bool:
    """Callers must ask, since renaming over a file would get round its own permissions."""
    return not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222)


def remove_drafts(folder: Path) -> None:
    """Clears away what a save leaves in the folder if the program is killed during it."""
    with suppress(OSError):
        for draft in folder.glob(_DRAFT.format("[0-9a-f]" * 12)):
            draft.unlink()


def half_overwritten(one: bytes, other: bytes) -> bytes:
    """What a file holds if a kill comes between the steps of overwriting one with the other."""
    shorter, longer = sorted((one, other), key=len)
    return shorter + longer[len(shorter) :]


def _replace(path: Path, data: bytes, mode: int) -> None:
    draft = path.with_name(_DRAFT.format(os.urandom(6).hex()))
    draft.touch(mode, exist_ok=False)
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            _copy_metadata(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_metadata(source: Path, draft: Path) -> None:
    """Unlike `shutil.copystat`, it fails if anything cannot be copied, and keeps the new time."""
    if sys.platform != "linux":
        return
    status = source.stat()
    os.chown(draft, status.st_uid, status.st_gid)
    wanted, present = _attributes(source), _attributes(draft)
    for name in present.keys() - wanted.keys():  # such as an ACL inherited from the folder
        os.removexattr(draft, name)
    for name, value in wanted.items() - present.items():
        os.setxattr(draft, name, value)
    draft.chmod(stat.S_IMODE(status.st_mode))


def _attributes(path: Path) -> dict[str, bytes]:
    """Its extended attributes, of which the ACL is one."""
    return {name: os.getxattr(path, name) for name in os.listxattr(path)}


def _overwrite(path: Path, data: bytes) -> None:
    before = path.read_bytes()
    try:
        # The file grows first, so that a full disk is met before any old byte is overwritten.
        if len(data) > len(before):
            _write_from(len(before), path, data)
        _write_from(0, path, data)
    except OSError:
        with suppress(OSError):
            _write_from(0, path, before)
        raise


def _write_from(start: int, path: Path, data: bytes) -> None:
    with path.open("r+b") as file:
        file.seek(start)
        file.write(data[start:])
        file.truncate()
        os.fsync(file.fileno())
