"""Starts Staddle, Apache HDFS, ZooKeeper and Java clients on loopback, for the tests and the benchmarks."""
