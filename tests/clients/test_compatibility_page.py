"""docs/compatibility.md leaves out no call that Hadoop's jars know, and no difference that is excused."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "compatibility.md"

OTHER_PROTOCOLS = [
    *(f"hdfs.protocolPB.{name}ProtocolPB" for name in ("ClientDatanode", "Reconfiguration", "Namenode")),
    *(f"ha.protocolPB.{name}ProtocolPB" for name in ("HAService", "ZKFC")),
    *(f"security.protocolPB.Refresh{name}ProtocolPB" for name in ("UserMappings", "AuthorizationPolicy")),
    *(f"ipc.protocolPB.{name}ProtocolPB" for name in ("RefreshCallQueue", "GenericRefresh")),
    "tools.protocolPB.GetUserMappingsProtocolPB",
    "ipc.ProtocolMetaInfoPB",
]


def column(heading, number):
    """The cells of one column, in the tables between this heading and the next of its rank or above."""
    rank = heading.index(" ")
    section = re.split(rf"\n#{{1,{rank}}} ", PAGE.read_text().split(f"\n{heading}\n")[1])[0]
    return [line.split("|")[number].strip() for line in section.splitlines() if line.startswith("| ")]


def quoted(cells):
    return set(re.findall(r"`(\w+)`", " ".join(cells)))


@pytest.mark.parametrize(
    ("heading", "protocols"),
    [
        ("### ClientProtocol", ["hdfs.protocolPB.ClientNamenodeProtocolPB"]),
        ("### Other protocols", OTHER_PROTOCOLS),
    ],
)
def test_every_rpc_is_listed(jvm, heading, protocols):
    interfaces = (
        jvm.java_class("java.lang.Class").forName(f"org.apache.hadoop.{name}") for name in protocols
    )
    methods = {method.getName() for interface in interfaces for method in interface.getMethods()}
    # One interface inherits this from a protocol of before protobuf.
    assert quoted(column(heading, 2)) == methods - {"getProtocolVersion"}


def test_every_webhdfs_operation_is_listed(jvm):
    verbs = ("Get", "Put", "Post", "Delete")
    enums = (jvm.java_class(f"org.apache.hadoop.hdfs.web.resources.{verb}OpParam$Op") for verb in verbs)
    operations = {name for enum in enums for name in enum.values()} - {"NULL"}
    assert quoted(column("## WebHDFS operations", 1)) == operations


def test_every_excused_difference_is_listed(jvm):
    excused = jvm.java_class("differential.Differential").differences()
    assert sorted(column("### Met by the differential test", 1)[1:]) == sorted(excused)
