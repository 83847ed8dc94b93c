"""Raw WebHDFS requests, good and bad, with the status and the JSON that Apache HDFS gives for each.

A row is a request, its answer, and maybe its body. `~` is the test's directory. Redirects are followed.
"""

import json
import re
from typing import NamedTuple
from unittest.mock import ANY

import pytest

from drivers import ACCESS_CONTROL, ALREADY_EXISTS, BLOCK, INVALID_PATH, IO, NOT_EMPTY, NOT_FOUND
from web import SUPERUSER, Web, address

ILLEGAL = "java.lang.IllegalArgumentException"
HADOOP_ILLEGAL = "org.apache.hadoop.HadoopIllegalArgumentException"
INVALID_TOKEN = "org.apache.hadoop.security.token.SecretManager$InvalidToken"
UNSUPPORTED = "java.lang.UnsupportedOperationException"


class Answer(NamedTuple):
    status: int
    content: object


def ok(content):
    return Answer(200, content)


def refused(status, name):
    exception = {"exception": re.split("[.$]", name)[-1], "javaClassName": name, "message": ANY}
    return Answer(status, {"RemoteException": exception})


CREATED, DONE = Answer(201, b""), ok(b"")
TRUE, FALSE = ok({"boolean": True}), ok({"boolean": False})
BAD, MISSING, DENIED = refused(400, ILLEGAL), refused(404, NOT_FOUND), refused(403, ACCESS_CONTROL)


def file(name="", **fields):
    return {
        **dict.fromkeys(["accessTime", "modificationTime", "fileId", "length"], ANY),
        **{
            "pathSuffix": name,
            "type": "FILE",
            "owner": SUPERUSER,
            "group": "supergroup",
            "permission": "644",
        },
        **{"blockSize": BLOCK, "replication": 3, "childrenNum": 0, "storagePolicy": 0},
        **fields,
    }


def directory(name="", **fields):
    plain = {"type": "DIRECTORY", "permission": "755", "blockSize": 0, "replication": 0, "length": 0}
    return file(name, **plain | fields)


def status(entry):
    return ok({"FileStatus": entry})


def listing(*entries):
    return {"FileStatuses": {"FileStatus": list(entries)}}


def acl(permission, *entries):
    owners = {"owner": SUPERUSER, "group": "supergroup", "stickyBit": False}
    return ok({"AclStatus": owners | {"permission": permission, "entries": list(entries)}})


def attributes(*pairs):
    return ok({"XAttrs": [{"name": name, "value": value} for name, value in pairs]})


def any_of(names):
    return dict.fromkeys(names.split(), ANY)


def checksum(algorithm, digits):
    return ok({"FileChecksum": {"algorithm": algorithm, "bytes": digits, "length": 28}})


FILES = [
    ("PUT ~/f?op=CREATE", CREATED, b"hello"),
    ("PUT ~/f?op=CREATE", refused(403, ALREADY_EXISTS)),
    ("POST ~/f?op=APPEND", DONE, b" world"),
    ("POST ~/f?op=APPEND", DONE, b""),
    ("GET ~/f?op=OPEN", ok(b"hello world")),
    ("GET ~/f?op=open&offset=4&length=3&buffersize=7", ok(b"o w")),
    ("GET ~/f?op=OPEN&offset=10&length=99", ok(b"d")),
    ("GET ~/f?op=OPEN&length=0", DONE),
    ("GET ~/f?op=OPEN&offset=11", refused(403, IO)),
    ("GET ~/f?op=OPEN&offset=-1", BAD),
    ("GET ~/f?op=OPEN&length=x", BAD),
    ("GET ~/f?op=OPEN&noredirect=true", ok({"Location": ANY})),
    ("GET ~/f?op=GETFILESTATUS", status(file(length=11))),
    ("GET ~/f?op=GETFILELINKSTATUS", status(file(length=11))),
    ("GET ~/f?op=GETFILECHECKSUM", checksum("MD5-of-0MD5-of-512CRC32C", ANY)),
    ("POST ~/f?op=TRUNCATE&newlength=11", TRUE),
    ("POST ~/f?op=TRUNCATE&newlength=12", refused(400, HADOOP_ILLEGAL)),
    ("POST ~/f?op=TRUNCATE", BAD),
    ("PUT ~/g?op=CREATE&permission=666&replication=2&blocksize=2097152", CREATED, b"!"),
    ("GET ~/g?op=GETFILESTATUS", status(file(permission="666", replication=2, blockSize=2 * BLOCK))),
    ("PUT ~/g?op=CREATE&overwrite=TRUE", CREATED, b"?"),
    ("POST ~/f?op=CONCAT&sources=~/g", DONE),
    ("POST ~/f?op=CONCAT", BAD),
    ("GET ~/f?op=OPEN", ok(b"hello world?")),
    ("GET ~/f?op=GETFILECHECKSUM", checksum("MD5-of-1MD5-of-512CRC32C", ANY)),
    ("PUT ~/f?op=CREATE&createflag=create,overwrite", CREATED, b""),
    ("GET ~/f?op=OPEN", DONE),
    ("GET ~/f?op=OPEN&offset=1", refused(403, "java.io.EOFException")),
    (
        "GET ~/f?op=GETFILECHECKSUM",
        checksum("MD5-of-0MD5-of-0CRC32", f"{0:024}70bc8f4b72a86921468bf8e8441dce51{0:08}"),
    ),
    ("PUT ~/g?op=CREATE&createflag=sideways", BAD),
    ("PUT ~/g?op=CREATE&overwrite=yes", BAD),
    ("PUT ~/g?op=CREATE&replication=0", BAD),
    ("PUT ~/g?op=CREATE&blocksize=512", refused(403, IO)),
    ("PUT ~/g?op=CREATE&user.name=ann", DENIED),
    ("PUT ~/no/g?op=CREATE&createparent=false", MISSING),
    ("PUT ~/a:b?op=CREATE", refused(400, INVALID_PATH)),
    ("GET ~?op=OPEN", MISSING),
    ("GET ~/none?op=OPEN", MISSING),
    ("GET ~/none?op=GETFILECHECKSUM", MISSING),
    ("POST ~/none?op=APPEND", MISSING),
]

TREE = [
    ("PUT ~/d/e?op=MKDIRS&permission=1700", TRUE),
    ("GET ~/d/e/?op=GETFILESTATUS", status(directory(permission="1700"))),
    ("GET ~/d/e?op=LISTSTATUS", ok(listing())),
    ("GET ~/d/e?op=LISTSTATUS&user.name=ann", DENIED),
    ("GET ~/d/e?op=CHECKACCESS&fsaction=r-x", DONE),
    ("GET ~/d/e?op=CHECKACCESS&fsaction=r--&user.name=ann", DENIED),
    ("GET ~/d/e?op=CHECKACCESS&fsaction=all", BAD),
    ("GET ~/d/e?op=CHECKACCESS", BAD),
    ("PUT ~/d/e?op=SETPERMISSION", DONE),
    ("PUT ~/d/e?op=SETPERMISSION&permission=2755", BAD),
    ("PUT ~/d/e?op=SETPERMISSION&permission=8", BAD),
    ("PUT ~/d/f?op=CREATE", CREATED, b"abc"),
    ("PUT ~/d/f?op=MKDIRS", refused(403, ALREADY_EXISTS)),
    ("PUT ~/d/f?op=SETOWNER&owner=ann&group=", DONE),
    ("PUT ~/d/f?op=SETOWNER", BAD),
    ("PUT ~/d/f?op=SETTIMES&modificationtime=5&accesstime=6", DONE),
    ("PUT ~/d/f?op=SETTIMES&accesstime=7", DONE),
    ("PUT ~/d/f?op=SETTIMES&accesstime=-2", BAD),
    ("PUT ~/d/f?op=SETREPLICATION&replication=2", TRUE),
    ("PUT ~/d?op=SETREPLICATION&replication=2", FALSE),
    (
        "GET ~/d/f?op=LISTSTATUS",
        ok(listing(file(owner="ann", replication=2, modificationTime=5, accessTime=7))),
    ),
    ("PUT ~/d/f?op=SETREPLICATION", TRUE),
    ("GET ~/d?op=LISTSTATUS", ok(listing(directory("e"), file("f", owner="ann", length=3)))),
    (
        "GET ~/d?op=LISTSTATUS_BATCH&startafter=e",
        ok({"DirectoryListing": {"partialListing": listing(file("f", owner="ann")), "remainingEntries": 0}}),
    ),
    ("PUT ~/d/f?op=RENAME&destination=~/d/e/", TRUE),
    ("PUT ~/d/f?op=RENAME&destination=~/g", FALSE),
    ("PUT ~/d/f?op=RENAME&destination=~/g&renameoptions=NONE", MISSING),
    ("PUT ~/d/e?op=RENAME&destination=relative", BAD),
    ("PUT ~/d/e?op=RENAME", BAD),
    ("PUT ~/g?op=CREATE", CREATED, b""),
    ("PUT ~/g?op=RENAME&destination=~/d/e/f&renameoptions=NONE", refused(403, ALREADY_EXISTS)),
    ("PUT ~/g?op=RENAME&destination=~/d/e/f&renameoptions=OVERWRITE", DONE),
    ("DELETE ~/d?op=DELETE", refused(403, NOT_EMPTY)),
    ("DELETE ~/d?op=DELETE&recursive=1", BAD),
    ("DELETE ~/d?op=DELETE&recursive=true&user.name=ann", DENIED),
    ("DELETE ~/d?op=DELETE&recursive=true", TRUE),
    ("DELETE ~/d?op=DELETE", FALSE),
    ("GET ~/d?op=GETFILESTATUS", MISSING),
    ("GET ~/d?op=LISTSTATUS", MISSING),
    ("GET ~/d?op=LISTSTATUS_BATCH", MISSING),
    ("GET ~?op=MKDIRS", BAD),
    ("POST ~?op=NONSENSE", BAD),
    ("GET ~?", refused(400, UNSUPPORTED)),
]

SPELLING = [
    ("PUT ~/a+b%20c%2Bd?op=CREATE", CREATED, b"plus"),
    ("PUT ~/100%25%2541;x=1?op=CREATE", CREATED, b"percent"),
    ("GET ~?op=LISTSTATUS", ok(listing(file("100%%41;x=1"), file("a+b c+d")))),
    ("GET ~/a%2Bb%20c+d?op=OPEN", ok(b"plus")),
    ("GET ~/100%25%2541%3Bx%3D1?op=OPEN", ok(b"percent")),
    ("PUT ~/a+b%20c+d?op=RENAME&destination=~/e+f%2Bg%26%23%3F%22%C3%A9", TRUE),
    ("GET ~?op=LISTSTATUS", ok(listing(ANY, file('e f+g&#?"é')))),
    ("GET ~/e%20f+g&%23%3F%22%C3%A9?op=OPEN", ok(b"plus")),
]

POLICY = {"id": 2, "name": "COLD", "storageTypes": ["ARCHIVE"], "copyOnCreateFile": False}
POLICY |= {"creationFallbacks": [], "replicationFallbacks": []}
ATTRIBUTES = [
    ("PUT ~?op=SETACL&aclspec=user::rwx,user:ann:r-x,group::r--,other::---", DONE),
    ("GET ~?op=GETFILESTATUS", status(directory(permission="750", aclBit=True))),
    ("PUT ~?op=MODIFYACLENTRIES&aclspec=group:staff:-w-,default:user::rwx", DONE),
    ("PUT ~?op=REMOVEACLENTRIES&aclspec=user:ann:", DONE),
    (
        "GET ~?op=GETACLSTATUS",
        acl(
            "760",
            "group::r--",
            "group:staff:-w-",
            "default:user::rwx",
            "default:group::r--",
            "default:other::---",
        ),
    ),
    ("PUT ~?op=REMOVEDEFAULTACL", DONE),
    ("GET ~?op=GETACLSTATUS", acl("760", "group::r--", "group:staff:-w-")),
    ("PUT ~?op=REMOVEACL", DONE),
    ("GET ~?op=GETACLSTATUS", acl("740")),
    ("PUT ~?op=SETACL&aclspec=user:ann:rwx", refused(403, "org.apache.hadoop.hdfs.protocol.AclException")),
    ("PUT ~?op=SETACL&aclspec=user:ann:", refused(400, HADOOP_ILLEGAL)),
    ("PUT ~?op=SETACL", BAD),
    ("PUT ~?op=SETXATTR&xattr.name=user.a&xattr.value=0x4142&flag=CREATE", DONE),
    ("PUT ~?op=SETXATTR&xattr.name=user.a&xattr.value=x&flag=CREATE", refused(403, IO)),
    ("PUT ~?op=SETXATTR&xattr.name=user.b&flag=create,replace", DONE),
    ("PUT ~?op=SETXATTR&xattr.name=user.c&xattr.value=0xzz&flag=CREATE", refused(403, IO)),
    ("PUT ~?op=SETXATTR&xattr.name=c&flag=CREATE", refused(400, HADOOP_ILLEGAL)),
    ("PUT ~?op=SETXATTR&xattr.name=user.c", BAD),
    ("GET ~?op=GETXATTRS&encoding=text", attributes(("user.b", None), ("user.a", '"AB"'))),
    ("GET ~?op=GETXATTRS&encoding=HEX&xattr.name=user.a", attributes(("user.a", "0x4142"))),
    (
        "GET ~?op=GETXATTRS&encoding=base64&xattr.name=user.b&xattr.name=user.a",
        attributes(("user.b", None), ("user.a", "0sQUI=")),
    ),
    ("GET ~?op=GETXATTRS", BAD),
    ("PUT ~?op=REMOVEXATTR&xattr.name=user.b", DONE),
    ("GET ~?op=LISTXATTRS", ok({"XAttrNames": '["user.a"]'})),
    ("PUT ~?op=SETSTORAGEPOLICY&storagepolicy=COLD", DONE),
    ("GET ~?op=GETSTORAGEPOLICY", ok({"BlockStoragePolicy": POLICY})),
    ("GET ~?op=GETFILESTATUS", status(directory(permission="740", storagePolicy=2))),
    ("POST ~?op=UNSETSTORAGEPOLICY", DONE),
    ("PUT ~?op=SETSTORAGEPOLICY", BAD),
    (
        "GET /?op=GETALLSTORAGEPOLICY",
        ok({"BlockStoragePolicies": {"BlockStoragePolicy": [ANY, POLICY, *[ANY] * 6]}}),
    ),
]

QUOTAS = {"quota": 3, "spaceQuota": 1 << 30, "spaceConsumed": 9}
QUOTAS |= {"typeQuota": {"SSD": {"quota": 7, "consumed": 0}}}
NO_SNAPSHOTS = {f"snapshot{name}": 0 for name in ("Length", "FileCount", "DirectoryCount", "SpaceConsumed")}
COUNTS = {"length": 3, "fileCount": 1, "directoryCount": 1, "ecPolicy": ""}
CHANGES = [{"type": "MODIFY", "sourcePath": ""}, {"type": "RENAME", "sourcePath": "f", "targetPath": "g"}]
CHANGE = {"sourcePath": "f", "isReference": True} | any_of("dirId fileId")
SNAPSHOTS = [
    ("PUT ~/f?op=CREATE", CREATED, b"abc"),
    ("PUT ~?op=SETQUOTA&namespacequota=3&storagespacequota=1073741824", DONE),
    ("PUT ~?op=SETQUOTABYSTORAGETYPE&storagetype=ssd&storagespacequota=7", DONE),
    ("PUT ~?op=SETQUOTABYSTORAGETYPE&storagetype=tape&storagespacequota=7", BAD),
    ("PUT ~?op=SETQUOTA&namespacequota=-2", BAD),
    ("GET ~?op=GETQUOTAUSAGE", ok({"QuotaUsage": QUOTAS | {"fileAndDirectoryCount": 2}})),
    ("GET ~?op=GETCONTENTSUMMARY", ok({"ContentSummary": QUOTAS | NO_SNAPSHOTS | COUNTS})),
    ("PUT ~/d/e?op=MKDIRS", refused(403, "org.apache.hadoop.hdfs.protocol.NSQuotaExceededException")),
    ("PUT ~?op=SETQUOTA&namespacequota=-1", DONE),
    ("PUT ~?op=CREATESNAPSHOT", refused(403, "org.apache.hadoop.hdfs.protocol.SnapshotException")),
    ("PUT ~?op=SETOWNER&owner=sam", DONE),
    ("PUT ~?op=ALLOWSNAPSHOT", DONE),
    ("PUT ~?op=CREATESNAPSHOT&snapshotname=s", ok({"Path": "~/.snapshot/s"})),
    ("PUT ~?op=RENAMESNAPSHOT&oldsnapshotname=s&snapshotname=t", DONE),
    ("PUT ~/f?op=RENAME&destination=~/g", TRUE),
    ("GET ~/.snapshot/t/f?op=OPEN", ok(b"abc")),
    (
        "GET ~?op=GETSNAPSHOTDIFF&oldsnapshotname=t",
        ok(
            {
                "SnapshotDiffReport": {
                    "snapshotRoot": "~",
                    "fromSnapshot": "t",
                    "toSnapshot": ANY,
                    "diffList": CHANGES,
                }
            }
        ),
    ),
    (
        "GET ~?op=GETSNAPSHOTDIFFLISTING&oldsnapshotname=t",
        ok(
            {
                "SnapshotDiffReportListing": {"lastPath": "", "lastIndex": -1, "isFromEarlier": True}
                | {"modifyList": [ANY], "createList": [CHANGE | {"sourcePath": "g"}]}
                | {"deleteList": [CHANGE | {"targetPath": "g"}]}
            }
        ),
    ),
    (
        "GET ~?op=GETSNAPSHOTLIST",
        ok(
            {
                "SnapshotList": [
                    {"fullPath": "~/.snapshot/t", "deletionStatus": "ACTIVE"} | any_of("snapshotID dirStatus")
                ]
            }
        ),
    ),
    (
        "GET /?op=GETSNAPSHOTTABLEDIRECTORYLIST&user.name=sam",
        ok(
            {
                "SnapshottableDirectoryList": [
                    {"snapshotNumber": 1, "snapshotQuota": 65536, "parentFullPath": "/", "dirStatus": ANY}
                ]
            }
        ),
    ),
    ("DELETE ~?op=DELETESNAPSHOT", BAD),
    ("DELETE ~?op=DELETESNAPSHOT&snapshotname=t", DONE),
    ("PUT ~?op=DISALLOWSNAPSHOT", DONE),
]

DEFAULTS = {"blockSize": BLOCK, "bytesPerChecksum": 512, "writePacketSize": 65536, "replication": 3}
DEFAULTS |= {"fileBufferSize": 4096, "encryptDataTransfer": False, "trashInterval": 0, "checksumType": 2}
DEFAULTS |= {"keyProviderUri": "", "defaultStoragePolicyId": 7}
LOCATION = {"length": 3, "offset": 0, "corrupt": False, "storageTypes": ["DISK"], "cachedHosts": []}
LOCATION |= {"hosts": ["127.0.0.1"], "names": [ANY], "topologyPaths": [ANY]}
DATANODE = {"ipAddr": "127.0.0.1", "networkLocation": "/default-rack", "adminState": "NORMAL"} | any_of(
    "name hostName storageID xferPort infoPort infoSecurePort ipcPort capacity dfsUsed remaining "
    "blockPoolUsed cacheCapacity cacheUsed lastUpdate lastUpdateMonotonic xceiverCount lastBlockReportTime "
    "lastBlockReportMonotonic"
)
LOCATED = {"blockToken": {"urlString": "AAAAAA"}, "isCorrupt": False, "startOffset": 0, "cachedLocations": []}
LOCATED |= {"block": {"numBytes": 3} | any_of("blockPoolId blockId generationStamp")}
LOCATED |= {"storageTypes": ["DISK"], "locations": [DATANODE]}
LOCATED_FILE = {"fileLength": 3, "isUnderConstruction": False, "isLastBlockComplete": True}
LOCATED_FILE |= {"locatedBlocks": [LOCATED], "lastLocatedBlock": LOCATED}
CLUSTER = [
    ("PUT ~/f?op=CREATE&replication=1", CREATED, b"abc"),
    ("GET ~/f?op=GETFILEBLOCKLOCATIONS", ok({"BlockLocations": {"BlockLocation": [LOCATION]}})),
    ("GET ~/f?op=GET_BLOCK_LOCATIONS&offset=1&length=1", ok({"LocatedBlocks": LOCATED_FILE})),
    ("GET ~?op=GETFILEBLOCKLOCATIONS", MISSING),
    ("GET /?op=GETSERVERDEFAULTS", ok({"FsServerDefaults": DEFAULTS})),
    ("GET /?op=GETSTATUS", ok({"FsStatus": any_of("capacity used remaining")})),
    ("GET ?op=GETHOMEDIRECTORY&user.name=ann", ok({"Path": "/user/ann"})),
    ("GET ~/f?op=GETTRASHROOT&user.name=ann", ok({"Path": "/user/ann/.Trash"})),
    ("GET /?op=GETTRASHROOTS&user.name=trasher", ok({"Paths": None})),
    ("PUT /user/trasher/.Trash?op=MKDIRS", TRUE),
    (
        "GET /?op=GETTRASHROOTS&user.name=trasher",
        ok(
            {
                "Paths": [
                    {"path": "/user/trasher/.Trash", "isdir": True, "permission": "755", "owner": SUPERUSER}
                    | any_of("length block_replication blocksize modification_time access_time group")
                ]
            }
        ),
    ),
    ("GET /?op=GETDELEGATIONTOKEN", ok({"Token": None})),
    ("PUT /?op=RENEWDELEGATIONTOKEN", BAD),
    ("GET ~/f?op=GETECPOLICY", ok(None)),
    ("PUT ~?op=SETECPOLICY", BAD),
    ("PUT ~/link?op=CREATESYMLINK&destination=/", refused(400, UNSUPPORTED)),
    ("GET ~/f?op=GETLINKTARGET", refused(403, IO)),
]

OWN = [
    ("PUT ~/d?op=MKDIRS&user.name=", DENIED),
    ("GET /?op=GETHOMEDIRECTORY&user.name=", ok({"Path": "/user/dr.who"})),
    ("GET /?op=GETECPOLICIES", ok({"ErasureCodingPolicies": {"ErasureCodingPolicyInfo": None}})),
    ("GET /?op=GETECCODECS", ok({"ErasureCodingCodecs": {}})),
    *[
        (f"PUT ~?op={op}ECPOLICY&ecpolicy=RS-3-2-1024k", refused(400, UNSUPPORTED))
        for op in ("SET", "ENABLE", "DISABLE")
    ],
    ("POST ~?op=UNSETECPOLICY", refused(400, UNSUPPORTED)),
    *[
        (f"PUT /?op={op}DELEGATIONTOKEN&token=AAAAAA", refused(403, INVALID_TOKEN))
        for op in ("RENEW", "CANCEL")
    ],
    (
        "GET ~?op=LISTSTATUS&doas=ann",
        refused(403, "org.apache.hadoop.security.authorize.AuthorizationException"),
    ),
    ("PUT ~/f?op=CREATE&blocksize=1048577", refused(400, HADOOP_ILLEGAL)),
    ("PUT ~/%2E%2E/f?op=CREATE", refused(400, INVALID_PATH)),
    ("GET ~/100%?op=GETFILESTATUS", BAD),
    ("GET ~/%FF?op=GETFILESTATUS", BAD),
    ("GET ~?OP=LISTSTATUS", ok(listing())),
]


@pytest.mark.parametrize(
    "rows",
    [
        FILES,
        TREE,
        SPELLING,
        ATTRIBUTES,
        SNAPSHOTS,
        CLUSTER,
        pytest.param(OWN, marks=pytest.mark.staddle_only),
    ],
    ids=["files", "tree", "spelling", "attributes", "snapshots", "cluster", "own"],
)
def test_each_request_gets_its_answer(cluster, top, rows):
    web, wrong = Web(address(cluster, cluster.roles()[0])), []
    for request, expected, *body in rows:
        reply = web.follow(*request.replace("~", top).split(), *body)
        content = reply.body
        if reply.headers.get("Content-Type", "").startswith("application/json"):
            content = json.loads(content.replace(f'"{top}'.encode(), b'"~'))
        if (reply.status, content) != expected:
            wrong.append(f"{request} gave {reply.status} {reply.body[:1000]}")
    assert not wrong, "\n".join(wrong)
