"""Spark, given only HADOOP_CONF_DIR. It runs in local mode, where one failed task fails its job."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from pyspark.sql import SparkSession

from datanodes import blocks, running_with, wait_until_whole
from drivers import names, walk, write
from engines import ENGINE_CLASSES, active_killed
from harness.jvm import QUICK_START
from harness.support import PATIENCE_SECONDS, client_environment, free_port, wait_for

STATE_STORES = "org.apache.spark.sql.execution.streaming.state"


@pytest.fixture(scope="module")
def running(new_cluster):
    with new_cluster() as started:
        yield started


@pytest.fixture(scope="module")
def spark(running, tmp_path_factory):
    environment = client_environment(running[0].conf_dir) | {"PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.master": "local[2]",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.local.dir": str(tmp_path_factory.mktemp("spark")),
        "spark.driver.extraClassPath": str(ENGINE_CLASSES),
        "spark.driver.extraJavaOptions": " ".join(QUICK_START),
        "spark.sql.shuffle.partitions": "2",
        # Small row groups, so that a file's first blocks are written long before it is closed.
        "spark.hadoop.parquet.block.size": "256000",
    }
    environment = {key: value for key, value in environment.items() if not key.startswith("SPARK_")}
    with mock.patch.dict(os.environ, environment, clear=True):
        session = SparkSession.builder.config(map=settings).getOrCreate()
    with session:
        yield session


def sales(spark, start, end, regions):
    """Row N is in the Nth of `regions`, counted round. Spark escapes some of their names in paths."""
    choices = ", ".join(map(repr, regions))
    return spark.range(start, end, numPartitions=2).selectExpr(
        "id", f"elt(int(id % {len(regions)}) + 1, {choices}) region"
    )


def expected_sales(start, end, regions):
    return [(number, regions[number % len(regions)]) for number in range(start, end)]


def rows(frame):
    return sorted(map(tuple, frame.collect()))


def held_at(gate, number):
    """A column that is "passed" in one row, whose task waits at the gate."""
    return f"if(id = {number}, java_method('Gate', 'pass', '{gate.directory}'), '') mark"


def test_partitioned_parquet_is_appended_to_and_overwritten(spark, fs, top):
    table, regions = f"{top}/sales", ("north", "süd west", "a/b:50%")

    def save(start, end, into, mode, **options):
        sales(spark, start, end, into).write.options(**options).parquet(table, mode, partitionBy="region")
        return expected_sales(start, end, into)

    expected = save(0, 900, regions, "error") + save(900, 1000, regions, "append")
    assert names(fs, table) == ["_SUCCESS", "region=a%2Fb%3A50%25", "region=north", "region=süd west"]
    assert rows(spark.read.parquet(table)) == expected
    assert rows(spark.read.parquet(table).where("region = 'north'")) == expected[::3]

    kept = [row for row in expected if row[1] != "north"]
    expected = kept + save(1000, 1100, ("north", "east"), "overwrite", partitionOverwriteMode="dynamic")
    assert rows(spark.read.parquet(table)) == expected
    assert not [name for name in names(fs, table) if name.startswith(".spark-staging")]

    expected = save(2000, 2100, ("east",), "overwrite", partitionOverwriteMode="static")
    assert names(fs, table) == ["_SUCCESS", "region=east"]
    assert rows(spark.read.parquet(table)) == expected


def test_a_write_goes_on_when_the_active_is_killed_in_the_middle(spark, cluster, fs, top, new_gate):
    table, gate, tasks, count = f"{top}/table", new_gate(), 4, 240_000
    spark.range(5).write.parquet(table)
    # Two thirds of the way through the last task, each of which writes more than three blocks.
    held = count - count // tasks // 3
    frame = spark.range(count, numPartitions=tasks).selectExpr(
        "id", "sha2(string(id), 256) digest", held_at(gate, held)
    )
    with ThreadPoolExecutor() as threads:
        try:
            job = threads.submit(frame.write.parquet, table, "overwrite", compression="none")
            gate.wait_for_a_task(job.done)
            assert names(fs, table) == ["_temporary"]
            assert sum(name.startswith("task_") for name in names(fs, f"{table}/_temporary/0")) >= tasks - 2
            [unfinished] = fs.globStatus(f"{table}/_temporary/0/_temporary/*/part-00003-*")
            assert not fs.isFileClosed(unfinished.getPath())
            wait_for("its second block", lambda: len(blocks(fs, unfinished.getPath())) > 1)
            with active_killed(cluster):
                gate.open()
                job.result(PATIENCE_SECONDS)
        finally:
            gate.open()

    assert [len(blocks(fs, file.getPath())) > 3 for file in walk(fs, table)] == [False] + [True] * tasks
    summary = spark.read.parquet(table).selectExpr(
        "count(*)", "count(distinct id)", "min(id)", "max(id)", "count_if(digest = sha2(string(id), 256))"
    )
    assert rows(summary) == [(count, count, 0, count - 1, count)]


def test_tasks_prefer_the_name_that_java_gives_a_datanode_s_machine(spark, cluster, jvm, fs, top):
    machine = jvm.java_class("java.net.InetAddress").getLocalHost().getCanonicalHostName()
    assert machine == "master.staddle.test"
    everywhere = {
        "dfs.datanode.address": f"0.0.0.0:{free_port()}",
        "hadoop.security.authentication": "simple",
    }
    with running_with(cluster, "dn1", everywhere):
        wait_for("the DataNode", lambda: machine in [node.getHostName() for node in fs.getDataNodeStats()])
        write(fs, f"{top}/text", b"a")
        wait_until_whole(fs, f"{top}/text", b"a", list(map(cluster.storage, cluster.datanodes)))
        lines = spark.sparkContext.textFile(f"{top}/text", 1)._jrdd.rdd()
        assert machine in lines.context().getPreferredLocs(lines, 0).mkString(" ").split()


class Stream:
    """Copies ids from text files to Parquet, a file to a batch. Only its state tells it which it has seen."""

    def __init__(self, spark, fs, top):
        self.spark, self.fs, self.top = spark, fs, top
        self.batches = 0
        assert fs.mkdirs(f"{top}/in")

    def add_batch(self):
        """Repeats every earlier id and adds a hundred. Returns one of the new ones."""
        self.batches += 1
        write(self.fs, f"{self.top}/new", "\n".join(map(str, range(100 * self.batches))).encode())
        assert self.fs.rename(f"{self.top}/new", f"{self.top}/in/{self.batches}")
        return 100 * self.batches - 50

    def start(self, mark="'' mark"):
        ids = self.spark.readStream.option("maxFilesPerTrigger", 1).csv(f"{self.top}/in", "id long")
        writer = ids.dropDuplicates().selectExpr("id", mark).writeStream.trigger(availableNow=True)
        return writer.start(f"{self.top}/out", "parquet", checkpointLocation=f"{self.top}/checkpoint")

    def start_and_hold(self, gate):
        query = self.start(held_at(gate, self.add_batch()))
        gate.wait_for_a_task(lambda: not query.isActive)
        assert self.logged("offsets") == [*self.logged("commits"), self.batches - 1]
        return query

    def logged(self, log):
        return [int(name) for name in names(self.fs, f"{self.top}/checkpoint/{log}") if name.isdigit()]

    def output(self):
        return rows(self.spark.read.parquet(f"{self.top}/out").select("id"))

    def finish(self, query):
        assert query.awaitTermination(PATIENCE_SECONDS)
        # It took up where the checkpoint ended, and not from the start.
        assert [batch["batchId"] for batch in query.recentProgress if batch["numInputRows"]] == [
            self.batches - 1
        ]
        assert self.logged("commits") == list(range(self.batches))
        assert self.output() == [(number,) for number in range(100 * self.batches)]


@pytest.mark.parametrize("store", ["HDFSBacked", "RocksDB"])
def test_a_stream_with_state_writes_each_row_once(spark, cluster, fs, top, new_gate, store):
    spark.conf.set(
        "spark.sql.streaming.stateStore.providerClass", f"{STATE_STORES}.{store}StateStoreProvider"
    )
    stream = Stream(spark, fs, top)
    stream.add_batch()
    stream.finish(stream.start())
    assert names(fs, f"{top}/checkpoint/state/0")

    gate = new_gate()
    query = stream.start_and_hold(gate)
    with active_killed(cluster):
        gate.open()
        stream.finish(query)

    before = stream.output()
    stream.start_and_hold(new_gate()).stop()
    assert stream.output() == before
    stream.finish(stream.start())
