//! What an operator can do about a store's error. It goes by the error's text, since a Redis script passes on no more.

use super::StoreError;

/// Words in an error, and the cure. The first that matches is given.
const CURES: &[(&[&str], &str)] = &[
    // TLS, which the errors of a sentinel or a cluster may wrap
    (
        &["UnknownIssuer", "CaUsedAsEndEntity", "among the trusted certificates"],
        "put the server's certificate authority, or its self-signed certificate, in store.ca_file",
    ),
    // Redis
    (
        &["can evict"],
        "set Redis's maxmemory-policy to noeviction, or accept that retries may run twice with `store.on_loss: continue`",
    ),
    (&["OOM command"], "Redis is full: raise maxmemory, or shorten `retention`"),
    (&["read only replica"], "point store.url at the primary, or use redis+sentinel:// to follow it"),
    (&["NOREPLICAS"], "bring a replica back, or lower Redis's min-replicas-to-write"),
    (&["replicas wanted"], "bring a replica back, or lower store.replicas"),
    (
        &["no replica holds"],
        "bring a replica back; after 5 s writes go on without one, under Sentinel only while most sentinels name this \
         primary",
    ),
    (&["MISCONF"], "Redis cannot write to its disk: free some space, and see its log"),
    // The first is `SET` with both `NX` and `GET`, and the second is `PEXPIRETIME`.
    (&["ERR syntax error", "Unknown Redis command"], "upgrade the server to Redis 7 or later, or to Valkey"),
    (&["permissions to access", "access at least one of the keys"], "allow ~PREFIX* in the user's ACL"),
    (&["no permissions to run"], "allow that command in the user's ACL"),
    // Redis 7.0 does not say which command a script was refused.
    (
        &["can't run this command"],
        "allow the scripts' commands in the user's ACL: +time +get +getrange +set +exists +pexpiretime +pexpireat \
         +zadd +zrem +zcard +zcount +zrangebyscore",
    ),
    (&["not allowed in cluster mode"], "a cluster has only database 0: take the number out of store.url"),
    (&["no sentinel names a primary"], "check the sentinels' addresses, the master's name and store.sentinel"),
    (&["Sentinel's failover"], "wait for the failover to end, or for Sentinel's failover-timeout"),
    (&["slot is being moved"], "wait for the resharding to end, or finish it with redis-cli --cluster fix"),
    (&["ClusterDown", "shards fail"], "restart the shard's primary, or promote one of its replicas"),
    // PostgreSQL and MySQL
    (&["read-only", "READ ONLY"], "point store.url at the primary, or let this server take writes"),
    (&["or later is needed"], "upgrade the server"),
    (&["permission denied for", "command denied"], "let the user create, read and write the gateway's tables"),
    (&["too many clients", "Too many connections", "connection slots"], "raise the server's max_connections"),
    // SQLite
    (&["readonly database", "unable to open database"], "let the gateway's user write to the file and its folder"),
    (&["database is locked"], "end the other program's transaction on the file"),
    // Any store
    (&["is full", "No space left"], "free some space on the store's disk, or shorten `retention`"),
    (&["NOAUTH", "WRONGPASS", "authentication failed", "Access denied"], "correct the login in store.url"),
    (&["Connection refused", "failed to lookup address"], "start the server, or correct its address in store.url"),
    (&["within store.timeout"], "check the server's load, its synchronous replicas and the network"),
];

impl StoreError {
    pub fn cure(&self) -> Option<&'static str> {
        CURES.iter().find(|(signs, _)| signs.iter().any(|sign| self.cause.contains(sign))).map(|(_, cure)| *cure)
    }
}

#[cfg(test)]
mod tests {
    use super::StoreError;

    #[test]
    fn only_the_syntax_error_of_redis_6_calls_for_an_upgrade() {
        let cure = |cause| StoreError::in_doubt(cause).cure();
        assert!(cure("ERR syntax error").is_some_and(|cure| cure.contains("Redis 7 or later")));
        assert_eq!(cure("db error: ERROR: syntax error at or near \"x\""), None);
    }
}
