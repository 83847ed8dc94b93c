"""Measures Staddle and Apache HDFS in turn, with the same work from the same clients."""
