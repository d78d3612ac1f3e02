"""Running a program to its end."""

import os
import subprocess


def run(*command, cwd=None, **environment):
    return subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=300, cwd=cwd,
                          stdin=subprocess.DEVNULL, env={**os.environ, **{k: str(v) for k, v in environment.items()}})


def output(*command, **options):
    """What it printed, if it succeeded."""
    result = run(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
