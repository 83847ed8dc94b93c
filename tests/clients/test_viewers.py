"""`staddle oiv` prints of Staddle's image what Hadoop's viewer prints of Apache's, for the same tree."""

import json
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pytest

from drivers import BLOCK, content, write
from harness.staddle import run_staddle

pytestmark = pytest.mark.staddle_only

FIXTURE = Path(__file__).parents[1] / "fixtures" / "v1"
TOP = "/viewed"
NAMES = ["plain", "with, comma", 'a "quote"', "line\nbreak", "<b>&amp;é\\"]


def make_image(jvm, fetch, directory):
    """`fetch` is a dfsadmin."""
    fs, hadoop = jvm.file_system(), jvm.java_class("Hadoop")
    for number, name in enumerate(NAMES):
        write(fs, f"{TOP}/dir/{name}", content(number * BLOCK // 2))
    fs.setPermission(f"{TOP}/dir", 0o1770)
    fs.setOwner(f"{TOP}/dir", "ann", "staff")
    fs.setQuota(f"{TOP}/dir", 50, 1 << 40)
    fs.setQuotaByStorageType(TOP, "SSD", 1 << 30)
    fs.setStoragePolicy(f"{TOP}/dir/plain", "WARM")
    fs.setXAttr(f"{TOP}/dir/plain", "user.text", b"<text>")
    fs.setXAttr(f"{TOP}/dir", "user.bytes", b"\xff\x00")
    hadoop.changeAcl(fs, "modify", f"{TOP}/dir", "user:bob:r-x,default:user:bob:r--")
    for path in [TOP, f"{TOP}/dir", *(f"{TOP}/dir/{name}" for name in NAMES)]:
        fs.setTimes(path, 1_700_000_000_000, 1_600_000_000_000)
    try:
        for command in ["-safemode", "enter"], ["-saveNamespace"]:
            assert jvm.run_tool("hdfs.tools.DFSAdmin", *command).code == 0
        assert fetch("-fetchImage", str(directory)).code == 0
    finally:
        jvm.run_tool("hdfs.tools.DFSAdmin", "-safemode", "leave")
    fs.delete(TOP, True)
    fs.close()
    return next(directory.glob("fsimage_*[0-9]"))


@pytest.fixture(scope="module")
def images(running, apache, tmp_path_factory):
    """Apache's and Staddle's."""
    sides = (
        (apache[1], partial(apache[1].run_tool, "hdfs.tools.DFSAdmin")),
        (running[1], partial(run_staddle, running[0].conf_dir, "dfsadmin")),
    )
    return [make_image(jvm, fetch, tmp_path_factory.mktemp("image")) for jvm, fetch in sides]


@pytest.fixture
def printed(cluster, jvm, images, tmp_path):
    """What Hadoop's viewer and Staddle's print with these flags."""

    def view(*flags):
        theirs, ours = tmp_path / "theirs", tmp_path / "ours"
        viewer = jvm.java_class("org.apache.hadoop.hdfs.tools.offlineImageViewer.OfflineImageViewerPB")
        assert viewer.run(["-i", str(images[0]), "-o", str(theirs), *flags]) == 0
        assert run_staddle(cluster.conf_dir, "oiv", "-i", str(images[1]), "-o", str(ours), *flags).code == 0
        return theirs.read_text(encoding="utf-8"), ours.read_text(encoding="utf-8")

    return view


@pytest.mark.parametrize("flags", [[], ["-delimiter", ",", "-sp", "-ec"]])
def test_delimited(printed, flags):
    def rows(text):
        heading, *lines = text.splitlines()
        return [heading, *sorted(line for line in lines if line.lstrip('"').startswith(TOP))]

    theirs, ours = map(rows, printed("-p", "Delimited", *flags))
    assert ours == theirs
    assert len(ours) == 3 + len(NAMES)


def test_xml(printed):
    def leaves(element):
        below = [leaf for child in element for leaf in leaves(child)]
        return below if len(element) or element.tag in ("id", "genstamp") else [(element.tag, element.text)]

    def tree(text):
        image = ElementTree.fromstring(text)
        inodes = {inode.findtext("id"): inode for inode in image.iterfind("INodeSection/inode")}
        directories = image.iterfind("INodeDirectorySection/directory")
        children = {
            it.findtext("parent"): [child.text for child in it.iterfind("child")] for it in directories
        }

        def below(number):
            return [leaves(inodes[number]), *sorted(map(below, children.get(number, [])))]

        return below(next(it for it in children["16385"] if inodes[it].findtext("name") == TOP[1:]))

    theirs, ours = map(tree, printed("-p", "XML"))
    assert ours == theirs


def test_the_edits_are_well_formed(cluster):
    segment = str(max(FIXTURE.glob("jn1/edits_*")))
    as_json = json.loads(run_staddle(cluster.conf_dir, "oev", "-p", "json", "-i", segment).out)["records"]
    as_xml = ElementTree.fromstring(run_staddle(cluster.conf_dir, "oev", "-i", segment).out)
    opcodes = [record.findtext("OPCODE") for record in as_xml.iterfind("RECORD")]
    assert opcodes == [record["opcode"] for record in as_json] != []


def test_apaches_files_are_recognised(cluster, apache, images):
    edits = next((apache[0].conf_dir.parent / "name/current").glob("edits_0*"))
    for tool, file in ("oiv", images[0]), ("oev", edits):
        done = run_staddle(cluster.conf_dir, tool, "-i", str(file))
        assert (done.code, done.out, "of Apache HDFS" in done.err) == (255, "", True)
