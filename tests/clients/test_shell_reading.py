"""The commands that change nothing print what Hadoop's FsShell prints for the same files."""

import pytest

from drivers import BLOCK, build, write
from shells import twins_in

SCRIPTS = {
    "ls": r"""
        -ls @ @/file @/empty @/missing
        -ls -R @
        -lsr @/dir
        -ls -d @/dir @/file
        -ls -h @
        -ls -C @/odd
        -ls -C -R @/odd
        -ls -q @/odd
        -ls -t @
        -ls -t -r @
        -ls -t -u @/dir
        -ls -S @
        -ls -S -r @
        -ls -r @/odd
        -ls -R -t @/odd @/dir
        -ls -R @/many
        -ls -e @
        -ls -e -R @/dir
        -ls hdfs://NN@/dir hdfs://@/dir/ hdfs:@/file
        -ls @/dir/../file @//dir/./ @/file/below
        -ls -- @/file -d
        -ls -z @
        -ls ''
        -ls file://^^/folder file:^^/one
        -ls -e file://^^
        -fs file:/// -ls -R ^^/folder/below
        ann: -ls
        ann: -ls -R . .. ../bob
        nobody-at-all: -ls
        bob: -ls -R @/locked @/dir
        bob: -ls @/locked/secret @/file/below
    """,
    "globs": r"""
        -ls -d @/*i* @/?ile @/nothing*
        -ls -d @/[d-f]* @/[^d-f]* @/[!de]???
        -ls -d @/{file,dir,none} @/{file,file}
        -ls -d @/{dir/{inner,sub},file,dir/inner}
        -ls -d @/{none/a,none/b}
        -ls -d @/*/in* @/*/inner @/file/* @/missing/*
        -ls -d '@/odd/st\*r' '@/odd/st*r' '@/odd/\[x\]' '@/odd/[]x]*' '@/odd/no\*ne' '@/odd/\{*'
        -ls -d '@/{a,b' '@/[a' '@/[a[b]' '@/a\'
        -ls -d hdfs://NN@/d* file://^^/*o*
        ann: -ls -d * ../* ./n*
        bob: -ls @/locked/* @/*/secret
        bob: -ls @/blind/{seen,other} @/blind/seen
    """,
    "sizes": r"""
        -du @
        -du -s @ @/file @/missing
        -du -h -v @
        -du -x -s @/dir
        -du -v @/empty
        -dus @/dir
        -du file://^^/folder
        ann: -du
        bob: -du @ @/locked
        -count @ @/file @/missing @/d*
        -count -v -h @
        -count -q -v @/limited @/dir @/file
        -count -q -h -x @/limited
        -count -u -v @/limited @/file
        -count -u -t -v @/limited
        -count -q -t ssd,DISK @/limited
        -count -q -t all -h @/limited
        -count -q -t floppy @/limited
        -count -t ssd @/limited
        -count -x -s -e -v @/dir @/file
        -count -q file://^^
        -count
        bob: -count @/locked @/dir
        -df @/missing
        -df -x
    """,
    "contents": r"""
        -cat @/file @/missing @/é @/dir @/d*/inner
        -cat -ignoreCrc @/file file://^^/one
        -cat
        bob: -cat @/locked/secret @/private @/file
        -text @/file @/dir @/odd/st*r
        -head @/large
        -head @/file
        -head @/dir
        -head @/f*
        -head @/file @/é
        -head file://^^/one
        -tail @/large
        -tail -s 5 @/file
        -tail @/dir
        -tail @/missing
        -tail -f -s soon @/file
        -tail file://^^/one
        -tail
        bob: -tail @/private
        -checksum @/file @/large @/many/f000 @/dir @/missing file://^^/one
        -checksum -v @/large
        -D dfs.checksum.combine.mode=COMPOSITE_CRC -checksum @/large @/file
        bob: -checksum @/private
    """,
    "stat_and_test": r"""
        -stat @/file @/dir @/missing
        -stat '%a %A %b %F %g %n %o %r %u %x %X %y %Y %% %z %' @/large @/shared
        -stat -R %n @/dir
        -stat %n /
        -stat '%a %b %F %n %o %r %u %Y' file://^^/one
        -stat %n
        -test -e @/file
        -test -e @/missing
        -test -e @/nothing*
        -test -d @/dir
        -test -d @/file
        -test -f @/file
        -test -f @/*
        -test -s @/file
        -test -s @/dir
        -test -z @/many/f000
        -test -z @/file
        bob: -test -r @/file
        bob: -test -r @/private
        bob: -test -w @/file
        bob: -test -w @/shared
        bob: -test -e @/locked/secret
        -test -r file://^^/one
        -test @/file
        -test -e -d @/file
        -test -e @/file @/dir
    """,
    "find": r"""
        -find @/dir @/file @/missing
        -find @ -name in*
        -find @ -name 'f0[0-1]?' -a -name *5 -print
        -find -L @/dir -iname IN?ER -print0
        -find -H @/dir -print -name sub -and -print
        -find @/dir -name {sub,dir}
        -find @/dir -type f
        -find @/dir -name
        -find @/dir -name [a
        -find @/dir -a
        -find
        ann: -find -name notes
        bob: -find @/locked @/dir
    """,
    "misuse": r"""
        -nonsense
        ls
        -help nonsense
        -usage nonsense
        -moveToLocal @/file ^^/new
        -mkdir
        -mv @/file
        -rm
        -cp @/file
        -getmerge @/dir
    """,
}


@pytest.fixture(scope="module")
def twins(running, tmp_path_factory):
    with twins_in(running, running, tmp_path_factory.mktemp("reading"), share_files=True) as both:
        fs, top = both.hadoop.fs, both.hadoop.top
        build(fs, top, "locked/secret blind/seen private user/ann/notes limited/a")
        write(fs, f"{top}/large", "".join(f"line {n}\n" for n in range(BLOCK // 9)).encode())
        for name in ("st*r", "stir", "[x]", "{y}", "a b", "a!", "a0", "100%", "bell\a", "\ue000", "𝄞", "Z"):
            fs.mkdirs(f"{top}/odd/{name}")
        # More than one group of columns under -R.
        for number in range(103):
            write(fs, f"{top}/many/f{number:03}")
        fs.setOwner(f"{top}/many/f101", "a-long-user-name", "g")
        for name, mode in (("locked", 0o700), ("blind", 0o711), ("private", 0o600)):
            fs.setPermission(f"{top}/{name}", mode)
        fs.setTimes(f"{top}/file", 1_700_000_000_000, -1)
        fs.setTimes(f"{top}/dir/sub", -1, 1_600_000_000_000)
        fs.setQuota(f"{top}/limited", 1, 5_000_000)
        fs.setQuotaByStorageType(f"{top}/limited", "SSD", 3 << 30)
        yield both


@pytest.mark.parametrize("topic", SCRIPTS)
def test_same_output_and_exit_code(twins, topic):
    twins.check(SCRIPTS[topic], changes_files=False)


def test_df_has_the_same_form(twins):
    """Its figures change from one moment to the next."""
    for command in ("-df", "-df -h @/file file://^^"):
        theirs, ours = (output.out.splitlines() for output in twins.outputs(command))
        assert [line.split()[0] for line in ours] == [line.split()[0] for line in theirs]
        assert ours[0].split() == theirs[0].split()
        assert ours[1].split()[1] == theirs[1].split()[1]
        assert ours[1].endswith("%")


def test_every_command_of_hadoop_has_the_same_usage_and_a_help(twins):
    theirs, ours = (side.run("-usage").out.splitlines() for side in (twins.hadoop, twins.staddle))
    forms = [line for line in theirs if line.startswith("\t[-")]
    assert len(forms) > 35
    assert set(forms) <= set(ours)
    helps = twins.staddle.run("-help").out
    assert all(f"\n{form[2:-1]} :\n  " in helps for form in forms)
    assert twins.staddle.run("-help ls du").out.count(" :\n") == 2
    assert twins.staddle.run("-usage head").out == "Usage: staddle fs [generic options] -head <file>\n"
