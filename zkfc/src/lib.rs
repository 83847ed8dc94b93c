//! The failover controller: health, election and failover.
