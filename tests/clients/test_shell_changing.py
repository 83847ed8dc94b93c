"""The commands that change files print, return and do what Hadoop's do, one after another on twin trees."""

import getpass
import grp
import os

import pytest

from shells import twins_in

TRASH = "-D fs.trash.interval=60"
# Names that this user may give to a local file.
LOCAL_OWNER = "daemon" if os.geteuid() == 0 else getpass.getuser()
LOCAL_GROUP = grp.getgrgid(os.getegid()).gr_name

SCRIPTS = {
    "names": r"""
        -mkdir @/new @/new/below @/dir @/file @/missing/new
        -mkdir -p @/a/b/c @/dir @/file
        -mkdir -p @/file/below
        -mkdir @/x* '@/st\*r'
        -D fs.permissions.umask-mode=077 -mkdir @/closed
        bob: -mkdir @/dir/new @/shared/bobs relative
        -mkdir -p file://^^/new/below
        -mv @/file @/moved
        -mv @/moved @/é @/new
        -mv @/new/moved @/new/é
        -mv @/new/* @/dir/inner
        -mv @/missing @/a/b/c @/dir
        -mv @/new @/missing/new
        -mv @/new @/missing/
        -mv @/new @/new/below
        -mv @/new @
        -mv @/new @/dir/inner/below
        -mv @/new @/*
        -mv @/new file://^^/other
        -mv file://^^/one file://^^/folder
        ann: -mv @/shared/bobs @/shared/anns
        ann: -mv @/dir/inner kept
        -touchz @/zero @/zero @/dir @/new/é @/missing/zero @/slash/
        -touchz @/zero file://^^/zero
        bob: -touchz @/dir/zero
        -touch @/touched @/dir @/missing/zero
        -touch -c @/not-made
        -touch -t 20200102:030405 @/touched @/dated file://^^/two
        -touch -a -t 20210102:030405 @/touched
        -touch @/dated -m -t 20220102:030405
        -touch -t 20220102:030405 -m @/dated
        -stat '%x %y' @/touched @/dated
        -touch -t yesterday @/dated
        -touch @/dated -t
        bob: -touch @/dated
    """,
    "removing": r"""
        -rmdir @/dir @/file @/missing
        -rmdir --ignore-fail-on-non-empty @/dir @/empty
        -rmdir @/dir/sub file://^^/folder/below file://^^/folder
        bob: -rm @/file @/dir/inner
        -rm @/dir @/missing @/nothing* @/file
        -rm -f @/missing @/nothing*
        -rm @/é @/é
        -mkdir -p @/a/b @/c/d @/e/f @/g @/h
        -rm -r @/a @/a/b
        -rm -R -skipTrash @/c @/c/d
        -rmr @/e
        -touchz @/g/1 @/g/2 @/h/1 @/h/2 @/shared/roots
        -D hadoop.shell.safely.delete.limit.num.files=1 -rm -r -safely @/g @/h < what|n|Y|
        -rm -r -safely @/g
        bob: -rm @/shared/roots
        -rm -r file://^^/folder file://^^/o*
        -rm -r -skipTrash @/*
    """,
    "trash": rf"""
        ann: {TRASH} -expunge
        ann: {TRASH} -rm @/dir/inner
        ann: -touchz @/dir/inner
        ann: {TRASH} -rm @/dir/inner
        ann: -mkdir -p @/dir/inner/deep
        ann: {TRASH} -rm -r @/dir/inner/deep
        ann: {TRASH} -rm -r -skipTrash @/dir/inner
        ann: {TRASH} -rm -r .
        bob: {TRASH} -rm -r @/dir/sub
        ann: {TRASH} -rm -r .Trash/Current@/dir/inner
        ann: -mkdir .Trash/200102030405 .Trash/notes
        ann: {TRASH} -expunge
        ann: {TRASH} -rm -r @/dir/sub
        ann: {TRASH} -expunge -immediate -fs hdfs://NN
        ann: -expunge -now
    """,
    "put": r"""
        -put ^^/one @/new
        -put ^^/one ^^/two ^^/missing file://^^/nothing @/dir
        -put ^^/folder @/tree
        -put -t 3 -q 10 ^^/folder @/dir
        -put ^^/folder @/dir
        -put -f ^^/folder ^^/two @/dir
        -put ^^/one @/file
        -put -f -d ^^/two @/file
        -put -f ^^/folder @/file
        -put ^^/one @/missing/new
        -put ^^/one @/missing/
        -put ^^/one ^^/two @/file
        -put ^^/one ^^/two @/missing
        -put -t many ^^/one @/other
        -touch -t 20200102:030405 file://^^/one file://^^/folder/three file://^^/folder
        -copyFromLocal -p ^^/one ^^/folder @/e*
        -D dfs.replication=2 -put ^^/one @/twice
        -put - @/typed < first|second
        -put - @/typed < again
        -put -f - @/typed < again
        bob: -put ^^/one @/dir/bobs
        bob: -put ^^/one
        ann: -put ^^/one file://^^/copy
        -moveFromLocal ^^/one @/file
        -moveFromLocal -f ^^/one @/file
        -moveFromLocal ^^/folder @/dir
        -moveFromLocal ^^/folder ^^/two @/shared
        -moveFromLocal -t 2 ^^/nothing @/shared
    """,
    "get": rf"""
        -get @/file ^^/new
        -get @/dir ^^/tree
        -get -t 2 @/file @/é @/missing @/d* ^^/folder
        -get @/file ^^/one
        -get -f -ignoreCrc @/file file://^^/one
        -get @/file ^^/missing/new
        -get @/file @/é ^^/one
        -get -f @/dir ^^/one
        -touch -t 20200102:030405 @/é @/empty
        -chmod 640 @/é
        -chgrp {LOCAL_GROUP} @/é @/empty
        -copyToLocal -p @/é @/empty ^^
        bob: -get @/é ^^/secret
        -getmerge @/dir @/file ^^/merged
        -touchz @/dir/zero
        -getmerge -nl @/dir @/é ^^/merged
        -getmerge -nl -skip-empty-file @/dir ^^/new-folder/merged
        -getmerge @/file @/missing ^^/merged
        -getmerge @/file ^^/folder
    """,
    "cp": r"""
        -cp @/file @/new
        -cp @/file @/é
        -cp -f @/file @/é
        -cp -f @/file @/file
        -cp -d -t 4 @/file @/dir @/missing @/empty
        -cp @/dir @/dir
        -cp @/dir @
        -cp @/dir @/dir/sub/deeper
        -cp @/file @/empty/file @/shared
        -cp @/dir file://^^/out
        -cp file://^^/*o* @/shared
        -cp hdfs://NN@/file hdfs://NN@/missing/new
        -setfacl -R -m user:bob:rw-,default:user:bob:r-x @/dir
        -setfattr -n user.colour -v red @/dir/inner
        -touch -t 20200102:030405 @/dir/inner @/dir/sub @/dir
        -cp -p @/dir @/plain
        -cp -ptopax @/dir @/all
        -cp @/dir/inner @/some -pax
        -cp -pt @/dir/inner @/dir/sub/inherits
        -cp -pz @/file @/other
        bob: -cp -p @/file @/shared/bobs
        bob: -cp @/file @/dir
    """,
    "contents": r"""
        -appendToFile ^^/one ^^/two @/file
        -appendToFile -n ^^/one @/file
        -checksum @/file
        -appendToFile - @/fresh < typed
        -appendToFile ^^/one - @/file
        -appendToFile ^^/one @/dir
        -appendToFile ^^/one
        -appendToFile ^^/one file://^^/two
        bob: -appendToFile ^^/one @/file
        -concat @/file @/é @/fresh
        -concat @/file @/missing @/dir
        -concat @/dir @/file @/file
        -concat @/file @/dir/inner @/dir/inner
        -concat @/file @/dir/inner
        -concat
        -truncate 0 @/dir/inner @/dir @/missing
        -truncate -w 3 @/file
        -truncate 4 @/file
        -truncate some @/file
        -truncate -1 @/file
        -truncate 0 file://^^/one
        bob: -truncate 0 @/file
        -setrep 2 @/file @/dir @/missing file://^^/one
        -setrep -R -w 1 @/dir
        -setrep 0 @/file
        -setrep two @/file
        -setrep 1000 @/file
        bob: -setrep 1 @/file
    """,
    "permissions": rf"""
        -chmod 600 @/file @/missing file://^^/one
        -chmod -R 1750 @/dir
        -chmod -R a+X,g=rw @/dir @/file
        -chmod u-w,o+rt @/empty @/é
        -chmod -x @/dir/inner
        -chmod -R -t,u+x @/dir
        -chmod 'u+r, u+w,' @/é
        -chmod +0644 @/é
        -chmod ug=-rX,o=X @/é @/empty
        -chmod 2755 @/file
        -chmod 64 @/file
        -chmod u= @/file
        -chmod 'u+r g+w' @/file
        -chmod 644
        bob: -chmod -R 777 @/dir @/file
        bob: -chmod 600 @/file
        ann: -chmod -R 000 @/dir
        ann: -chmod -R 700 @/dir
        ann: -chmod 600 @/dir @/dir/inner
        -chown bob @/file @/missing
        -chown -R cid:crew @/dir
        -chown :crew @/é
        -chown ann: @/empty
        -chown {LOCAL_OWNER} file://^^/two
        -chown : @/file
        -chown 'a b' @/file
        -chown a:b:c @/file
        bob: -chown ann @/file
        bob: -chown bob:supergroup @/file
        -chgrp -R staff @/dir
        -chgrp a:b @/file
        bob: -chgrp crew @/file
    """,
    "acls": r"""
        -getfacl -R @/dir
        -getfacl @/shared
        -getfacl file://^^/one
        -setfacl -m user:bob:rwx,group:crew:r-- @/file
        -chmod g=r @/file
        -getfacl @/file
        -ls @/file
        -setfacl -R -m default:user:bob:rwx,default:mask::r--,user:cid:r-x @/dir
        -mkdir @/dir/new
        -touchz @/dir/zero
        -getfacl -R @/dir
        -setfacl -m default:user:bob:rwx @/file
        -setfacl -R -x default:user:bob @/dir
        -setfacl -x user:bob @/file
        -setfacl -k @/dir
        -setfacl --set user::rw-,group::r--,other::---,user:ann:r-- @/é
        -setfacl --set user:ann:r-- @/é
        -setfacl -R -b @/dir
        bob: -setfacl -b @/file
        -setfacl -b file://^^/one
        -setfacl -b @/missing
        -setfacl -b -k @/file
        -setfacl -m user:bob @/file
        -setfacl -m user:bob:rwz @/file
        -setfacl -m owner:bob:rwx @/file
        -setfacl -x user:bob:rwx @/file
        -setfacl -m , @/file
        -setfacl -m @/file
        -setfacl -m
        -setfacl -b
        -setfacl @/file
        -getfacl
        -getfacl @/file @/dir
    """,
    "attributes": r"""
        -setfattr -n user.text -v 'some words' @/file
        -setfattr -n user.quoted -v '"0xff"' @/file
        -setfattr -n USER.hex -v 0x41ff @/file
        -setfattr @/file -n trusted.base64 -v 0sQUJD
        -setfattr -n user.bare @/*i*
        -getfattr -d @/file
        -getfattr -d -e hex @/file
        -getfattr -n USER.text -e BASE64 @/file
        -getfattr -R -n user.bare @/dir
        -getfattr -R -d @/dir
        bob: -getfattr -d @/file
        bob: -setfattr -n user.mine @/file
        -setfattr -x user.text @/file
        -setfattr -x user.text @/file
        -setfattr -n colour @/file
        -setfattr -n user. @/file
        -setfattr -n user.a -x user.b @/file
        -setfattr -v 1 @/file
        -setfattr -n user.a
        -setfattr -n user.a @/missing
        -getfattr -n colour @/file
        -getfattr -d -e morse @/file
        -getfattr @/file
        -getfattr -d @/file @/dir
        -getfattr @/file -n
    """,
    "snapshots": r"""
        -createSnapshot @/dir first
        dfsadmin -allowSnapshot @/dir
        dfsadmin -allowSnapshot @/missing
        dfsadmin -allowSnapshot
        bob: dfsadmin -allowSnapshot @/empty
        lsSnapshot @/dir
        ann: -createSnapshot @/dir first
        -createSnapshot @/dir first
        bob: -createSnapshot @/dir bobs
        -createSnapshot @/file
        -createSnapshot @/missing
        -createSnapshot
        -createSnapshot @/dir a b
        -mkdir @/dir/sub/é @/dir/sub-2 @/dir/gone
        -mv @/dir/inner @/dir/sub/moved
        -createSnapshot @/dir second
        -rm -r @/dir/gone @/dir/sub/moved
        snapshotDiff @/dir first second
        snapshotDiff @/dir .snapshot/second first
        snapshotDiff @/dir second .
        snapshotDiff @/dir first none
        snapshotDiff @/dir first
        -ls -R @/dir/.snapshot
        -cat @/dir/.snapshot/*/inner
        -cp -ptopax @/dir/.snapshot/first/inner @/restored
        -rm @/dir/.snapshot/first/inner
        -count -s -v @/dir
        -count -x @/dir
        -du -x -s @/dir
        -rm -r @/dir
        -renameSnapshot @/dir first oldest
        -renameSnapshot @/dir first second
        -renameSnapshot @/dir first
        lsSnapshot @/empty
        lsSnapshot
        dfsadmin -disallowSnapshot @/dir
        -deleteSnapshot @/dir oldest
        -deleteSnapshot @/dir oldest
        -deleteSnapshot @/dir
        -deleteSnapshot @/dir second
        dfsadmin -disallowSnapshot @/dir
    """,
    "quotas": r"""
        dfsadmin -setQuota 4 @/dir @/missing @/file @/e*
        -mkdir @/dir/fits @/dir/does-not
        dfsadmin -setSpaceQuota 1g @/dir
        dfsadmin -setSpaceQuota 5m -storageType ssd @/dir
        -count -q -v @/dir @/empty
        -count -q -t @/dir
        dfsadmin -setQuota 0 @/dir
        dfsadmin -setQuota 5
        dfsadmin -setQuota 1.5k @/dir
        dfsadmin -setSpaceQuota 1.5k @/dir
        dfsadmin -setSpaceQuota lots @/dir
        dfsadmin -setSpaceQuota 1g -storageType floppy @/dir
        dfsadmin -setSpaceQuota 1g -storageType ram_disk @/dir
        dfsadmin -setSpaceQuota 0 -storageType ssd @/dir
        bob: dfsadmin -clrQuota @/dir
        dfsadmin -clrQuota @/dir
        dfsadmin -clrSpaceQuota -storageType SSD @/dir
        -count -u @/dir
        dfsadmin -clrSpaceQuota @/dir
        dfsadmin -clrSpaceQuota
        -count -q @/dir
        -count -u -t ssd @/dir
    """,
    "administration": r"""
        storagepolicies -listPolicies
        storagepolicies -getStoragePolicy -path @/dir
        storagepolicies -setStoragePolicy -policy WARM -path @/dir
        storagepolicies -getStoragePolicy -path @/dir/inner
        storagepolicies -setStoragePolicy -path @/dir -policy LUKEWARM
        bob: storagepolicies -unsetStoragePolicy -path @/dir
        storagepolicies -unsetStoragePolicy -path @/dir
        storagepolicies -satisfyStoragePolicy -path @/dir
        storagepolicies -getStoragePolicy -path @/missing
        storagepolicies -getStoragePolicy -path
        storagepolicies -getStoragePolicy
        storagepolicies -setStoragePolicy -path @/dir
        storagepolicies -nonsense
        groups
        groups root no-such-user
        dfsadmin -refreshUserToGroupsMappings
        dfsadmin -refreshSuperUserGroupsConfiguration
        dfsadmin -refreshUserToGroupsMappings now
        dfsadmin -metasave state.txt
        dfsadmin -metasave
    """,
}


@pytest.fixture
def twins(running, tmp_path_factory):
    with twins_in(running, running, tmp_path_factory.mktemp("changing")) as both:
        yield both


@pytest.mark.parametrize("topic", SCRIPTS)
def test_same_output_exit_code_and_effect(twins, topic):
    twins.check(SCRIPTS[topic])


def test_snapshots_and_their_directories_are_listed_alike(running, tmp_path_factory):
    with twins_in(running, running, tmp_path_factory.mktemp("listed"), share_files=True) as both:
        for command in (
            "dfsadmin -allowSnapshot @/dir",
            "dfsadmin -allowSnapshot @/empty",
            "-createSnapshot @/dir one",
        ):
            assert both.staddle.run(command).code == 0
        assert both.staddle.run("-createSnapshot @/dir").out.startswith(
            "Created snapshot @/dir/.snapshot/s20"
        )
        script = (
            "lsSnapshottableDir \n ann: lsSnapshottableDir \n cid: lsSnapshottableDir \n lsSnapshot @/dir"
        )
        both.check(f"{script} \n lsSnapshottableDir @", changes_files=False)
