//! Storage directories, locks, format versions, durable writes and a simulated disk.
