//! An HDFS client: failover, retries, and read and write streams.
