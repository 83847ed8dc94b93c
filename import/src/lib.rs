//! Reads a stopped Apache HDFS cluster's directories, and makes Staddle's from them. Changes nothing of Apache's.
