"""Looking at a server's files, and harming them."""

from serving import children, fill


def files(server, pattern):
    return sorted(path for path in (server.data_dir / "paddock").glob(pattern) if path.suffix != ".tmp")


def damage(path, marker):
    content = path.read_bytes()
    with path.open("r+b") as file:
        file.seek(content.index(marker))
        file.write(bytes(len(marker)))


def log_with(server, marker):
    return next(path for path in files(server, "log*") if marker in path.read_bytes())


def contents(server):
    """The bytes of every file that holds data, by name."""
    return {path.name: path.read_bytes() for pattern in ("log-*", "snapshot-*", "meta", "seed", "synced")
            for path in files(server, pattern)}


def fill_past_snapshots(server, count):
    """Write until the server has taken that many more snapshots, and return the names of the new nodes."""
    goal, names = server.output().count("took a snapshot") + count, set()
    while server.output().count("took a snapshot") < goal:
        names.add(name := f"batch-{len(children(server, '/'))}")
        fill(server, f"/{name}", 100, b"in a snapshot")
    return names
