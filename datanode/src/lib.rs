//! The DataNode: replicas, pipelines and reports.
