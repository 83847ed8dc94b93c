"""An ordinary user's MapReduce jobs on YARN, with Staddle as the default file system."""

import shutil
import zlib
from contextlib import closing

import pytest

from datanodes import blocks, contents, data_file
from drivers import names, read, write
from engines import ENGINE_LIBRARIES, RECOVERY_STATE, WORKERS, active_killed
from harness.jvm import QUICK_START, Jvm
from harness.support import wait_for

USER = "alice"
HOME = f"/user/{USER}"
RECORD_BYTES = 100
# Two files of three blocks.
RECORDS = 60_000
REDUCERS = 3


@pytest.fixture(scope="module")
def user(running, yarn):
    """The JVM that submits the jobs."""
    cluster, jvm = running
    fs = jvm.file_system()
    assert fs.mkdirs(HOME)
    fs.setOwner(HOME, USER, USER)
    options = (*QUICK_START, f"-DHADOOP_USER_NAME={USER}")
    with closing(Jvm(cluster.conf_dir, cluster.directory / "user.log", options, ENGINE_LIBRARIES)) as client:
        yield client


@pytest.fixture(scope="module")
def terasort(user):
    """The input has one replica of each block, so only one worker is the right one for each map."""
    for program, *arguments in (
        ("TeraGen", "-Ddfs.replication=1", "-Dmapreduce.job.maps=2", str(RECORDS), "unsorted"),
        ("TeraSort", f"-Dmapreduce.job.reduces={REDUCERS}", "unsorted", "sorted"),
        ("TeraValidate", "sorted", "report"),
    ):
        done = user.run_tool(f"examples.terasort.{program}", *arguments)
        assert done.code == 0, f"{program} failed; see {user.log}"


@pytest.fixture(scope="module")
def finished(running, user):
    job = submit_one_task(running[1].file_system(), f"{HOME}/finished", user)
    wait_for_success(job)
    return job


def parts(fs, directory):
    paths = [f"{directory}/{name}" for name in names(fs, directory) if name.startswith("part-")]
    return {path: read(fs, path) for path in paths}


def records(files):
    data = b"".join(files.values())
    return [data[start : start + RECORD_BYTES] for start in range(0, len(data), RECORD_BYTES)]


def hosts_on_disk(cluster, fs):
    """For the file and offset of each block of the input, the workers whose disks hold its bytes."""
    disks = {host: cluster.storage(node) for node, host in WORKERS.items()}
    found = {}
    for path, data in parts(fs, f"{HOME}/unsorted").items():
        for block in blocks(fs, path):
            expected = data[block.getStartOffset() :][: block.getBlockSize()]
            found[path, block.getStartOffset()] = [
                host for host, disk in disks.items() if contents(data_file(disk, block)) == expected
            ]
    assert [len(hosts) for hosts in found.values()] == [1] * 6
    return found


def submit_one_task(fs, directory, user, *options):
    assert fs.mkdirs(directory)
    fs.setOwner(directory, USER, USER)
    write(fs, f"{directory}/greeting", b"hello")
    write(fs, f"{directory}/names", b"greeting")
    arguments = ["-files", f"hdfs://local{directory}/greeting", f"{directory}/names", f"{directory}/out"]
    return user.java_class("Jobs").submitCat([*options, *arguments])


def application_of(job):
    return job.getJobID().toString().replace("job", "application")


def wait_for_success(job):
    wait_for("the job", job.isComplete, pause_seconds=0.5)
    assert job.isSuccessful(), job.getStatus().getFailureInfo()


@pytest.mark.usefixtures("terasort")
def test_terasort_sorts_and_teravalidate_agrees(fs):
    unsorted, output = records(parts(fs, f"{HOME}/unsorted")), parts(fs, f"{HOME}/sorted")
    assert len(set(unsorted)) == RECORDS
    assert len(output) == REDUCERS
    assert all(output.values())
    assert records(output) == sorted(unsorted)
    # Any record out of order would add a line.
    assert (
        read(fs, f"{HOME}/report/part-r-00000").decode() == f"checksum\t{sum(map(zlib.crc32, unsorted)):x}\n"
    )


@pytest.mark.usefixtures("terasort")
def test_splits_name_the_hosts_that_hold_their_bytes(cluster, jvm, fs):
    splits = jvm.java_class("Jobs").splits(f"{HOME}/unsorted")
    assert {(path, start): hosts for path, start, hosts in splits} == hosts_on_disk(cluster, fs)


@pytest.mark.usefixtures("terasort")
def test_the_job_history_shows_maps_beside_their_data(cluster, fs, yarn):
    job = wait_for("the job's history", lambda: yarn.history("TeraSort"))
    placements = yarn.placements(job)
    assert sorted([wanted] for wanted, _ in placements) == sorted(hosts_on_disk(cluster, fs).values())
    beside = sum(wanted == used for wanted, used in placements)
    print(f"{beside} of {len(placements)} maps ran beside their data")
    assert yarn.dataLocalMaps(job) == beside
    # YARN gives up on a worker whose heartbeat is late, so it promises no more than this.
    assert beside > len(placements) / 2


def test_the_distributed_cache_delivers_files_and_unpacked_archives(fs, top, user, tmp_path):
    (tmp_path / "tree/deep").mkdir(parents=True)
    (tmp_path / "tree/deep/note").write_text("unpacked")
    assert fs.mkdirs(f"{top}/private", 0o700)
    fs.setOwner(f"{top}/private", USER, USER)
    # A NodeManager fetches what all may read by itself, and the rest as the user.
    for place, kind, name in ((top, "gztar", "tree.tar.gz"), (f"{top}/private", "zip", "tree.zip")):
        fs.copyFromLocalFile(
            shutil.make_archive(tmp_path / "archive", kind, tmp_path / "tree"), f"{place}/{name}"
        )
        write(fs, f"{place}/file", place.encode())
    expected = {
        "public": top,
        "private": f"{top}/private",
        "tar/deep/note": "unpacked",
        "zip/deep/note": "unpacked",
    }
    write(fs, f"{top}/names", "\n".join(expected).encode())

    files = f"hdfs://local{top}/file#public,hdfs://local{top}/private/file#private"
    archives = f"hdfs://local{top}/tree.tar.gz#tar,hdfs://local{top}/private/tree.zip#zip"
    job = user.java_class("Jobs").submitCat(
        ["-files", files, "-archives", archives, f"{top}/names", "cached"]
    )
    wait_for_success(job)

    lines = read(fs, f"{HOME}/cached/part-m-00000").decode().splitlines()
    assert dict(line.split("\t") for line in lines) == expected
    for kind in ("files", "archives"):
        assert job.getConfiguration().get(f"mapreduce.job.cache.{kind}.visibilities") == "true,false"


def test_a_task_s_output_is_in_the_aggregated_logs(finished, user):
    logs = user.java_class("Jobs").aggregatedLogs
    wait_for("the logs", lambda: "reading greeting" in logs(application_of(finished)), pause_seconds=0.5)


def test_the_resource_manager_recovers_its_applications(cluster, fs, top, yarn, user, finished, new_gate):
    wait_for("the first job", lambda: yarn.describe(application_of(finished)) == f"{USER} FINISHED SUCCEEDED")
    gate = new_gate()
    held = submit_one_task(fs, top, user, f"-Dgate={gate.directory}")
    gate.wait_for_a_task(held.isComplete)
    epoch = yarn.epoch()

    yarn.stopResourceManager()
    stored = names(fs, f"{RECOVERY_STATE}/FSRMStateRoot/RMAppRoot")
    assert {application_of(finished), application_of(held)} <= set(stored)
    with active_killed(cluster):
        yarn.startResourceManager()
        assert yarn.epoch() == epoch + 1
        assert yarn.describe(application_of(finished)) == f"{USER} FINISHED SUCCEEDED"
        wait_for("the held job", lambda: yarn.describe(application_of(held)) == f"{USER} RUNNING UNDEFINED")
        gate.open()
        wait_for_success(held)
    assert read(fs, f"{top}/out/part-m-00000") == b"greeting\thello\n"
    wait_for("its end", lambda: yarn.describe(application_of(held)) == f"{USER} FINISHED SUCCEEDED")
