"""Seeded commands go to FsShell on Apache HDFS and to `staddle fs` on Staddle. All that they print agrees."""

import os
import random
import re

import pytest

from shells import fail_on, twins_in

COMMANDS_PER_TREE = 250
# The two trees are compared after this many commands.
BATCH = 25

# A word in capitals is drawn from WORDS, or is a path: OLD one that may exist, NEW one that may not.
FORMS = {
    6: ["-mkdir NEW", "-mkdir -p NEW/NAME NEW", "-put ?-f -t 1 LOCAL NEW", "-touchz NEW", "-ls ?-R ?-h ANY"],
    3: [
        "-cp ?-f ?-pax -t 1 OLD NEW",
        "-mv ANY NEW",
        "-mv OLD OLD",
        "-rm ?-f ?-r ANY",
        "-chmod ?-R MODE ANY",
        "-chown ?-R OWNER ANY",
        "-setfacl ?-R -m ACL OLD",
        "-setfattr -n ATTRIBUTE -v VALUE OLD",
        "-cat ANY",
        "-du ?-s ?-h ?-x ANY",
        "-count ?-q ?-v ?-h ANY",
    ],
    1: [
        "-ls ?-d ?-S ?-r ?-C ANY OLD",
        "-D fs.trash.interval=60 -rm -r OLD",
        "-rmdir ?--ignore-fail-on-non-empty OLD",
        "-chgrp ?-R GROUP OLD",
        "-getfacl ?-R ANY",
        "-setfacl -x user:bob OLD",
        "-setfacl ?-R -b OLD",
        "-setfacl -k OLD",
        "-getfattr ?-R -d ?-e,hex ANY",
        "-getfattr -n ATTRIBUTE OLD",
        "-setfattr -x ATTRIBUTE OLD",
        "-appendToFile ^^/one OLD",
        "-truncate 0 OLD",
        "-concat OLD OLD OLD",
        "-setrep REPLICAS ANY",
        "-touch ?-c ?-m -t 20200102:030405 ANY",
        "-stat '%a %b %F %g %n %o %r %u' ANY",
        "-test TEST OLD",
        "-find OLD -name GLOB",
        "-head OLD",
        "-tail OLD",
        "-text ANY",
        "-checksum OLD",
        "-get ?-f -t 1 OLD ^^/got",
        "-getmerge ?-nl OLD ^^/merged",
        "dfsadmin -setQuota QUOTA OLD",
        "dfsadmin -clrQuota OLD",
        "dfsadmin -allowSnapshot @/dir",
        "-createSnapshot @/dir SNAPSHOT",
        "-deleteSnapshot @/dir SNAPSHOT",
        "-renameSnapshot @/dir SNAPSHOT SNAPSHOT",
        "-ls -R @/dir/.snapshot",
    ],
}
WORDS = {
    "NAME": ["a", "b", "c", "é", "'x y'"],
    "GLOB": ["*", "?", "[a-b]", "{a,c}", "*i*"],
    "LOCAL": ["^^/one", "^^/nothing", "^^/folder", "^^/missing"],
    "MODE": ["777", "755", "1777", "750", "600", "go-r", "a+rwX", "u=r", "9"],
    "OWNER": ["ann", "bob", "ann:staff", ":crew"],
    "GROUP": ["staff", "crew"],
    "ACL": ["user:bob:rwx", "user:ann:r--,mask::r-x", "default:user:bob:rwx", "group:crew:---", "user:bob"],
    "ATTRIBUTE": ["user.a", "user.b", "trusted.c"],
    "VALUE": ["text", "0x00ff", "''"],
    "REPLICAS": ["2", "3", "0"],
    "TEST": ["-e", "-d", "-f", "-s", "-z", "-r", "-w"],
    "QUOTA": ["3", "20", "0"],
    "SNAPSHOT": ["s", "t"],
}
USERS = ["", "", "ann: ", "bob: "]


def draw_command(rng, paths):
    def word(match):
        kind = match[0]
        if kind == "NEW":
            return (
                rng.choice(["@", "@/dir", "@/shared", *rng.sample(paths, 2)])
                + "/"
                + rng.choice(WORDS["NAME"])
            )
        if kind == "ANY" and rng.random() < 0.3:
            return rng.choice(["@/dir", "@/shared", rng.choice(paths)]) + "/" + rng.choice(WORDS["GLOB"])
        return rng.choice(paths if kind in ("OLD", "ANY") else WORDS[kind])

    form = rng.choice([form for weight, forms in FORMS.items() for form in forms * weight])
    form = re.sub(r"\?(-\S+)", lambda flag: rng.choice(["", flag[1].replace(",", " ")]), form)
    return rng.choice(USERS) + re.sub(r"\b[A-Z]{3,}\b", word, form)


def existing_paths(side):
    """Quoted, and without the home directories, where the trash has names made of times."""
    found = (line[1:].partition(", ")[0] for line in side.files() if line.startswith("[@"))
    return ["@/missing", "@/dir", *(f"'{path}'" for path in found if not path.startswith("@/user"))]


def compare(apache, running, tmp_path_factory, seed):
    rng, differences = random.Random(seed), []
    with twins_in(apache, running, tmp_path_factory.mktemp("random")) as twins:
        for done in range(0, COMMANDS_PER_TREE, BATCH):
            paths = existing_paths(twins.hadoop)
            script = "\n".join(draw_command(rng, paths) for _ in range(BATCH))
            print(f"seed {seed}, from command {done}:\n{script}")
            differences += twins.differences(script, changes_files=False)
            # When -getmerge fails half way, Hadoop leaves a part and Staddle what was there before.
            for side in (twins.hadoop, twins.staddle):
                (side.local / "merged").unlink(missing_ok=True)
            if unlike := twins.unlike_files():
                fail_on([*differences, f"after command {done + BATCH}:", unlike])
    fail_on(differences)


def test_random_commands(apache, running, tmp_path_factory):
    compare(apache, running, tmp_path_factory, int(os.environ.get("STADDLE_SEED", "0")))


@pytest.mark.full
@pytest.mark.parametrize("seed", range(1, 1 + int(os.environ.get("STADDLE_SHELL_TREES", "20"))))
def test_many_random_commands(apache, running, tmp_path_factory, seed):
    compare(apache, running, tmp_path_factory, seed)
