//! Kerberos, SASL, tokens, certificates and the cluster secret. Owns no socket, and knows no daemon.
