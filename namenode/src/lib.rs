//! The NameNode: the namespace, its edits and images, and where blocks are.
