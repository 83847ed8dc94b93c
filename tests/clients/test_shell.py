"""`staddle fs` prints, returns and does what Hadoop's FsShell does."""

import shutil

import pytest

from drivers import build, content, read, walk, write

# @ is a directory in the cluster, and % one on the local disk.
COMMANDS = [
    "-ls @",
    "-ls @/file",
    "-ls @/empty",
    "-ls @/dir @/file",
    "-ls -R @",
    "-ls -d @/dir",
    "-ls -h @",
    "-ls -C @",
    "-ls @/*i*",
    "-ls hdfs://local@/dir",
    "-ls @/missing",
    "-ls @/missing @/file",
    "-ls @/nothing*",
    "-mkdir @/new @/another",
    "-mkdir @/dir",
    "-mkdir @/missing/new",
    "-mkdir -p @/missing/new @/dir",
    "-mkdir -p @/file",
    "-put %/one @/new",
    "-put %/one %/two @/dir",
    "-put %/folder @/new",
    "-put %/folder @/dir",
    "-put %/one @/file",
    "-put -f %/one @/file",
    "-put %/missing @/new",
    "-put %/one @/missing/new",
    "-put %/one %/two @/file",
    "-copyFromLocal %/one @/empty",
    "-get @/file %/new",
    "-get @/dir %/new",
    "-get @/file @/é %/folder",
    "-get @/file %/one",
    "-get -f @/file %/one",
    "-get @/missing %/new",
    "-copyToLocal @/large %",
    "-cat @/file @/é",
    "-cat @/dir",
    "-cat @/missing @/file",
    "-mv @/file @/new",
    "-mv @/file @/é @/dir",
    "-mv @/file @/é",
    "-mv @/missing @/new",
    "-mv @/file @/missing/new",
    "-mv @/dir @/dir/below",
    "-rm @/file @/é",
    "-rm @/dir",
    "-rm -r @/dir",
    "-rm -r -skipTrash @/*",
    "-rm @/missing",
    "-rm -f @/missing",
    "-du @",
    "-du -s @",
    "-du -h @",
    "-du -s -h @/large @/dir",
    "-du @/missing",
]

MISUSES = ["-nonsense", "-ls -z @", "-mkdir", "-cat", "-mv @/file", "-rm"]


@pytest.fixture
def outcome(fs, top, tmp_path):
    """Runs a command in a fresh copy of the same files, and returns all that it printed and left behind."""
    local = tmp_path / "local"

    def run(shell, command):
        fs.delete(top, True)
        build(fs, top, "dir/inner empty/ file é")
        if "large" in command or command.endswith(" @"):
            write(fs, f"{top}/large", content(12_345))
        fs.setOwner(f"{top}/dir", "a-long-user-name", "g")
        fs.setPermission(f"{top}/empty", 0o1777)
        for status in walk(fs, top):
            fs.setTimes(status.getPath(), 1_700_000_000_000, -1)
        shutil.rmtree(local, ignore_errors=True)
        (local / "folder").mkdir(parents=True)
        for name in ("one", "two", "folder/three"):
            (local / name).write_text(name)

        output = shell.run(*(word.replace("@", top).replace("%", str(local)) for word in command.split()))
        remote_files = {
            s.getPath(): (s.getPermission(), s.getReplication(), s.isFile() and read(fs, s.getPath()))
            for s in walk(fs, top)
        }
        return output, remote_files, {path: path.is_file() and path.read_bytes() for path in local.rglob("*")}

    return run


@pytest.mark.parametrize("command", COMMANDS)
def test_same_output_exit_code_and_effect(clients, outcome, command):
    assert outcome(clients["staddle"], command) == outcome(clients["java"], command)


@pytest.mark.parametrize("command", MISUSES)
def test_same_complaint_about_misuse(clients, top, command):
    """The usage text that follows the first line is each program's own."""

    def complaint(shell):
        done = shell.run(*command.replace("@", top).split())
        return done.code, done.out, done.err.splitlines()[0]

    assert complaint(clients["staddle"]) == complaint(clients["java"])
