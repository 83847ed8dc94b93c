"""A Spark job whose executors are processes of their own, with a delegation token and no ticket.

Its arguments are a local directory with the executors' token, a gate's directory, and the table to write.
"""

import json
import sys

from pyspark.sql import SparkSession

scratch, gate, table = sys.argv[1:]
settings = {
    "spark.master": "local-cluster[2,1,1024]",
    "spark.executor.memory": "600m",
    "spark.task.maxFailures": "1",
    "spark.ui.enabled": "false",
    "spark.local.dir": scratch,
    # As YARN hands a container its tokens.
    "spark.executorEnv.HADOOP_TOKEN_FILE_LOCATION": f"{scratch}/token",
    "spark.executorEnv.KRB5CCNAME": f"FILE:{scratch}/no-tickets",
}
with SparkSession.builder.config(map=settings).getOrCreate() as spark:
    mark = f"if(id = 150000, java_method('Gate', 'pass', '{gate}'), '') mark"
    frame = spark.range(200_000, numPartitions=4).selectExpr("id", "sha2(string(id), 256) digest", mark)
    frame.write.parquet(table, compression="none")
    intact = "count_if(digest = sha2(string(id), 256))"
    print(json.dumps(list(spark.read.parquet(table).selectExpr("count(distinct id)", intact).first())))
