//! The Hadoop RPC server and client, and the connections between daemons.
