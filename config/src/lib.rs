//! Hadoop's site files, as typed settings.
