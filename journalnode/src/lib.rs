//! The journal protocol: the server, the quorum writer and the follower.
