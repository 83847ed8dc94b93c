"""Site files give what Hadoop's own Configuration and `hdfs getconf` give. One JVM reads them all."""

import re
from contextlib import closing
from pathlib import Path

import pytest

from harness.jvm import JavaError, Jvm, Output
from harness.staddle import run_staddle
from harness.support import write_settings

pytestmark = pytest.mark.staddle_only

CORE, HDFS = "core-site.xml", "hdfs-site.xml"
MANUAL = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
ADDRESS_FLAGS = ["-namenodes", "-secondaryNameNodes", "-backupNodes", "-journalNodes", "-nnRpcAddresses"]


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    empty = tmp_path_factory.mktemp("no-site")
    with closing(Jvm(empty, empty / "java.log")) as jvm:
        yield jvm.java_class("Sites")


def prop(name, value, more=""):
    return f"<property><name>{name}</name><value>{value}</value>{more}</property>\n"


def site(*body):
    return f'<configuration xmlns:xi="http://www.w3.org/2001/XInclude">\n{"".join(body)}</configuration>\n'


def saved(codec, declared, text="café", mark=""):
    return f'{mark}<?xml version="1.0" encoding="{declared}"?>\n{site(prop("a", text))}'.encode(codec)


def include(href, fallback=None):
    inside = "" if fallback is None else f"<xi:fallback>{fallback}</xi:fallback>"
    return f'<xi:include href="{href}">{inside}</xi:include>'


def write(directory, files):
    for name, content in (files if isinstance(files, dict) else {HDFS: files}).items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)


def both(hadoop, directory, *arguments):
    return run_staddle(directory, "getconf", *arguments), Output(*hadoop.getconf(arguments))


FINAL = "<final>true</final>"
BOM = "\ufeff"
# In each, the key `a` is compared.
FILES = {
    "utf-8 mark": saved("utf-8", "UTF-8", mark=BOM),
    "mark alone": BOM + site(prop("a", "café")),
    "utf-16le": saved("utf-16-le", "UTF-16", mark=BOM),
    "utf-16be": saved("utf-16-be", "UTF-16", mark=BOM),
    "utf-16 without a mark": saved("utf-16-le", "UTF-16LE"),
    "utf-16 undeclared": (BOM + site(prop("a", "café"))).encode("utf-16-le"),
    "latin-1": saved("latin-1", "ISO-8859-1"),
    "latin-9": saved("iso8859-15", "iso-8859-15", "5 €"),
    "windows-1252": saved("cp1252", "windows-1252", "5 €"),
    "gbk": saved("gbk", "GBK", "数据"),
    "shift-jis": saved("shift_jis", "Shift_JIS", "データ"),
    "koi8-r": saved("koi8-r", "KOI8-R", "данные"),
    "crlf": site(prop("a", "x\ny")).replace("\n", "\r\n"),
    "cr": site(prop("a", "x\ny")).replace("\n", "\r"),
    "padding": site(prop("\n\t a \n", "\n  x  y\t\n")),
    "no-break space in a value": site(prop("a", "\u00a0x\u3000")),
    "no-break space in a name": site(prop("a\u00a0", "x")),
    "comments": site(prop("<!-- b -->a", "x<!-- y -->z"), f"<!-- {prop('a', 'old')} -->"),
    "cdata": site(prop("<![CDATA[a]]>", " <![CDATA[<x>&]]>y")),
    "references": site(prop("a", "&lt;&amp;&#233;&#x1F600;&quot;")),
    "entity": '<!DOCTYPE configuration [<!ENTITY disk "/data">]>' + site(prop("a", "&disk;/1")),
    "stylesheet": '<?xml version="1.0"?><?xml-stylesheet href="c.xsl"?>' + site(prop("a", "x")),
    "description": site(prop("a", "x", "<description>not <b>this</b></description><tag>T</tag>")),
    "value first": site("<property><value>x</value><name>a</name></property>"),
    "two values": site(prop("a", "x", "<value>y</value>")),
    "short form": site('<property name="a" value=" x "/>'),
    "short and empty": site(prop("a", "x"), '<property name="a" value=""/>'),
    "capital name": site("<property><Name>a</Name><value>x</value></property>"),
    "nested configuration": site(site(prop("a", "x"))),
    "nested property": site(prop("b", "x", prop("a", "y"))),
    "outer property": site(prop("a", "x", prop("b", "y"))),
    "other root": f"<settings>{prop('a', 'x')}</settings>",
    "duplicates": site(prop("a", "x"), prop("a", "y")),
    "empty": site(prop("a", "")),
    "empty after a value": site(prop("a", "x"), prop("a", "")),
    "blank after a value": site(prop("a", "x"), prop("a", " ")),
    "later file": {CORE: site(prop("a", "x")), HDFS: site(prop("a", "y"))},
    "final": {CORE: site(prop("a", "x", FINAL)), HDFS: site(prop("a", "y"))},
    "final in one file": site(prop("a", "x", FINAL), prop("a", "y", FINAL)),
    "final and empty": site(prop("a", "", FINAL), prop("a", "y")),
    "final padded": site(prop("a", "x", "<final> true </final>"), prop("a", "y")),
    "final in capitals": site(prop("a", "x", "<final>TRUE</final>"), prop("a", "y")),
    "final old name": site(
        prop("dfs.block.size", "1", FINAL), prop("dfs.blocksize", "2"), prop("a", "${dfs.blocksize}")
    ),
    "hdfs key in core": {CORE: site(prop("dfs.replication", "1"), prop("a", "${dfs.replication}"))},
    "final hdfs key in core": {
        CORE: site(prop("dfs.replication", "1", FINAL), prop("a", "${dfs.replication}"))
    },
    "variable": site(prop("a", "${b}/${c}"), prop("b", " x "), prop("c", "${b}")),
    "nested variable": site(prop("a", "${b.${c}}"), prop("b.x", "y"), prop("c", "x")),
    "undefined variable": site(prop("a", "${b}/${none}/${b}"), prop("b", "x")),
    "own variable": site(prop("a", "${b}/${a}"), prop("b", "x")),
    "no variables": site(prop("a", "$b ${} ${ b} $${b} ${b"), prop("b", "x")),
    "default as variable": site(prop("a", "${dfs.namenode.name.dir}|${dfs.block.size}")),
    "java's variables": site(
        prop("a", "${user.name}|${java.io.tmpdir}${file.separator}"), prop("user.name", "x")
    ),
    "environment": site(prop("a", "${env.LC_ALL}|${env.NO_SUCH-x}|${env.NO_SUCH:-y-z}|${env.NO_SUCH}")),
    "include": {HDFS: site(prop("a", "x"), include("b.xml")), "b.xml": site(prop("a", "y"))},
    "after an include": {HDFS: site(include("b.xml"), prop("a", "x")), "b.xml": site(prop("a", "y"))},
    "include of one property": {HDFS: site(include("b.xml")), "b.xml": prop("a", "y")},
    "include in utf-16": {HDFS: site(include("b.xml")), "b.xml": saved("utf-16", "UTF-16")},
    "include in an include": {
        HDFS: site(include("sub/b.xml")),
        "sub/b.xml": site(include("c.xml")),
        "sub/c.xml": site(prop("a", "beside the includer")),
        "c.xml": site(prop("a", "beside the site file")),
    },
    "fallback": site(include("none.xml", prop("a", "x"))),
    "empty fallback": site(prop("a", "x"), include("none.xml", "")),
    "unused fallback": {HDFS: site(include("b.xml", prop("a", "x"))), "b.xml": site(prop("a", "y"))},
}


@pytest.mark.parametrize("case", FILES)
def test_a_file_as_people_save_it(sites, tmp_path, case):
    write(tmp_path, FILES[case])
    ours, theirs = both(sites.new(str(tmp_path)), tmp_path, "-confKey", "a")
    assert ours == theirs


BROKEN = {
    "unclosed value": (site(prop("a", "x"), "<property><name>b</name><value>y</property>\n"), 3),
    "bare ampersand": (site(prop("a", "x & y")), 2),
    "unknown entity": (site(prop("a", "&nbsp;")), 2),
    "cut short": (site(prop("a", "x")).removesuffix("</configuration>\n"), 2),
    "two roots": (site() + site(), 3),
    "dashes in a comment": (site("<!-- a -- b -->\n"), 2),
    "line before the declaration": ('\n<?xml version="1.0"?>' + site(), 2),
    "undeclared latin-1": (site(prop("a", "café au lait")).encode("latin-1"), 2),
    "missing include": (site(prop("a", "x"), include("none.xml")), 3),
    "empty file": ("", 1),
}


@pytest.mark.parametrize("case", BROKEN)
def test_what_hadoop_cannot_read_gets_its_file_and_line(sites, tmp_path, case):
    content, line = BROKEN[case]
    write(tmp_path, content)
    with pytest.raises(JavaError, match=r"Wstx|Invalid UTF-8|Fetch fail"):
        sites.new(str(tmp_path)).getconf(["-confKey", "a"])
    done = run_staddle(tmp_path, "getconf", "-confKey", "a")
    assert (done.code, done.out) == (1, "")
    assert f"{tmp_path / HDFS}, line {line}: " in done.err


def test_a_loop_of_variables_fails(sites, tmp_path):
    write(tmp_path, site(prop("a", "${b}"), prop("b", "${a}")))
    for done in both(sites.new(str(tmp_path)), tmp_path, "-confKey", "a"):
        assert (done.code, done.out) == (255, "")
        assert done.err.startswith("Variable substitution depth too large")


def documented_keys():
    """Hadoop's keys in the manual, which is made from the table."""
    keys = re.findall(r"^\| `([^`\[]+)", MANUAL.partition("## Old names")[0], re.MULTILINE)
    # Hadoop's default for this one is a list of patterns, which Staddle has built in.
    return [key for key in keys if not key.startswith("staddle.") and "sensitive" not in key]


def test_every_default_is_hadoops(sites, tmp_path):
    write(tmp_path, site())
    hadoop = sites.new(str(tmp_path))
    answers = {key: both(hadoop, tmp_path, "-confKey", key) for key in documented_keys()}
    assert len(answers) > 150
    assert {key: pair for key, pair in answers.items() if pair[0][:2] != pair[1][:2]} == {}
    assert "Staddle's is 1500" in answers["ha.health-monitor.rpc-timeout.ms"][0].err


def test_hdfs_defaults_win_over_core_site(sites, tmp_path):
    keys = [
        key
        for key in documented_keys()
        if key.startswith("dfs.") and f"`{key}" in MANUAL.partition("## Refused")[0]
    ]
    write_settings(tmp_path / CORE, dict.fromkeys(keys, "core"))
    hadoop = sites.new(str(tmp_path))
    kept = {key for key in keys if hadoop.getconf(["-confKey", key])[1] == "core\n"}
    ignored = re.findall(r"ignored: (\S+) belongs in", run_staddle(tmp_path, "getconf", "-check").out)
    assert set(keys) - set(ignored) == kept


def test_every_old_name_sets_its_key(sites, tmp_path):
    pairs = [line.split() for line in sites.oldNames()]
    assert len(pairs) >= 50
    write(tmp_path, site())
    for old, current in pairs:
        done = run_staddle(tmp_path, "getconf", "-D", f"{old}=x", "-confKey", current)
        assert done == (0, "x\n", ""), old


def test_none_of_hadoops_keys_is_called_misspelt(sites, tmp_path):
    write_settings(tmp_path / HDFS, dict.fromkeys(sites.knownKeys(), "1"))
    report = run_staddle(tmp_path, "getconf", "-check").out
    assert report.count(": no effect: ") > 500
    assert re.findall(r"misspelt: .*", report) == []


@pytest.mark.parametrize(
    ("getter", "key", "texts"),
    [
        ("size", "dfs.blocksize", ["512", "64k", " 128M ", "2g", "1T", "3p", "7E", "+1k"]),
        ("time", "dfs.heartbeat.interval", ["3", "250ms", "5S", "2m", "1h", "7d", "3000us", "2000000ns"]),
        ("number", "dfs.replication", ["3", " 010 ", "0x1F", "0X1f", "+2"]),
        ("flag", "dfs.namenode.observer.enabled", ["true", " TRUE ", "False"]),
        ("list", "dfs.nameservices", ["a,b", " a ,\n b\n c "]),
    ],
)
def test_suffixes_and_notations(sites, tmp_path, getter, key, texts):
    for text in texts:
        write_settings(tmp_path / HDFS, {key: text})
        theirs = getattr(sites.new(str(tmp_path)), getter)(key)
        assert run_staddle(tmp_path, "getconf", "-values") == (0, f"{key}={theirs}\n", ""), text


HA = {
    "fs.defaultFS": "hdfs://ns",
    "dfs.nameservices": "ns",
    "dfs.ha.namenodes.ns": "b, a",
    "dfs.namenode.rpc-address.ns.a": "localhost:1",
    "dfs.namenode.rpc-address.ns.b": "127.0.0.1:2",
    "dfs.namenode.shared.edits.dir": "qjournal://localhost:3;localhost:4/ns",
}
FEDERATION = HA | {
    "dfs.nameservices": "ns,other",
    "dfs.namenode.rpc-address.other": "localhost:5",
    "dfs.namenode.secondary.http-address.other": "localhost:6",
    "dfs.namenode.backup.address.other": "localhost:7",
    "dfs.namenode.shared.edits.dir": "",
    "dfs.namenode.shared.edits.dir.ns": "qjournal://localhost/ns",
}
SHAPES = {
    "nothing": {},
    "lone": {"fs.default.name": "hdfs://localhost", "dfs.hosts": " /in ", "dfs.hosts.exclude": "/out"},
    "lone with an address": {
        "fs.defaultFS": "hdfs://localhost:1/",
        "dfs.namenode.rpc-address": "localhost:2",
    },
    "ha": HA,
    "service port": HA | {"dfs.namenode.servicerpc-address.ns.a": "localhost:9"},
    "shared directory": HA | {"dfs.namenode.shared.edits.dir": "file:///shared"},
    "federation": FEDERATION,
    "internal": FEDERATION | {"dfs.internal.nameservices": "other"},
    "unknown internal": HA | {"dfs.internal.nameservices": "other"},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_flag(sites, tmp_path, shape):
    write_settings(tmp_path / HDFS, SHAPES[shape])
    hadoop = sites.new(str(tmp_path))
    for flag in [*ADDRESS_FLAGS, "-includeFile", "-EXCLUDEFILE"]:
        ours, theirs = both(hadoop, tmp_path, flag)
        assert ours == theirs, flag


def test_options_and_mistakes(sites, tmp_path):
    write(
        tmp_path,
        {HDFS: site(prop("a", "x", FINAL), prop("b", "x")), "more.xml": site(prop("a", "y"), prop("b", "y"))},
    )
    hadoop, more = sites.new(str(tmp_path)), str(tmp_path / "more.xml")
    for arguments in [
        ["-D", "a=z", "-confKey", "a"],
        ["-Db=", "-confkey", "b"],
        ["-conf", more, "-confKey", "a"],
        ["-conf", more, "-confKey", "b"],
        ["-fs", "hdfs://localhost:5", "-nnRpcAddresses"],
        ["-confKey"],
        ["-confKey", "a", "b"],
        ["-namenodes", "a"],
    ]:
        ours, theirs = both(hadoop, tmp_path, *arguments)
        assert ours == theirs, arguments
    for arguments in [[], ["-nothing"]]:
        for done in both(hadoop, tmp_path, *arguments):
            assert (done.code, done.out) == (255, "")
            assert all(flag in done.err for flag in ADDRESS_FLAGS)
