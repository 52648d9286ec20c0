//! How a Redis primary is set up to keep records or lose them. It is read from `INFO`, since managed services forbid
//! `CONFIG`.

use std::collections::BTreeSet;

use redis::InfoDict;

/// A replica reports once a second. This is in whole seconds.
const MAX_LAG: u64 = 2;

/// A server that does not say has the default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setup {
    policy: Option<String>,
    /// Without a limit on its memory, no policy evicts anything.
    is_unlimited: bool,
    has_aof: Option<bool>,
    /// How far its stream of writes has come.
    pub offset: u64,
    /// How far the best of the replicas that answer has come.
    pub replica_offset: Option<u64>,
}

impl Setup {
    pub fn read(info: &InfoDict) -> Setup {
        // Dragonfly evicts by this, and its older versions name no policy.
        let cache_mode = info.get("cache_mode").filter(|mode: &String| mode == "cache");
        let replicas = (0..).map_while(|number| info.get::<String>(&format!("slave{number}")));
        Setup {
            policy: info.get("maxmemory_policy").or(cache_mode),
            is_unlimited: info.get("maxmemory") == Some(0),
            has_aof: info.get("aof_enabled").map(|flag: u8| flag != 0),
            offset: info.get("master_repl_offset").unwrap_or(0),
            replica_offset: replicas.filter_map(|replica| offset_if_answering(&replica)).max(),
        }
    }

    /// The policy by which it can evict a record, if it can.
    pub fn eviction(&self) -> Option<&str> {
        self.evicting_policy().filter(|_| !self.is_unlimited)
    }

    pub fn survives_restart(&self) -> bool {
        self.has_aof == Some(true) || self.replica_offset.is_some()
    }

    fn eviction_warning(&self) -> Option<String> {
        if self.policy.is_none() {
            let unknown = "Redis's INFO is refused or names no maxmemory-policy, so an evicted record would go unnoticed; \
                           make sure that the policy is noeviction";
            return Some(unknown.into());
        }
        let policy = self.evicting_policy()?;
        Some(format!(
            "Redis's maxmemory-policy is {policy}: it may evict a record and so let an operation run twice; set noeviction"
        ))
    }

    fn evicting_policy(&self) -> Option<&str> {
        self.policy.as_deref().filter(|policy| *policy != "noeviction")
    }
}

/// Each is given once, however many of a cluster's nodes it applies to.
pub fn warnings(setups: &[Setup], survives_restart: bool) -> Vec<String> {
    let persistence = match survives_restart {
        false => Some(
            "Redis shows neither an append-only file nor a replica, so a restart loses every record since its last \
             snapshot, if it has one; set appendonly yes",
        ),
        true if setups.iter().any(|setup| setup.has_aof == Some(false)) => Some(
            "Redis has no append-only file, so a primary that restarts before a failover loses records, and its \
             replicas follow it; set appendonly yes",
        ),
        true => None,
    };
    let evictions: BTreeSet<_> = setups.iter().filter_map(Setup::eviction_warning).collect();
    evictions.into_iter().chain(persistence.map(String::from)).collect()
}

/// `replica` is like `ip=10.0.0.2,port=6379,state=online,offset=120,lag=0`.
fn offset_if_answering(replica: &str) -> Option<u64> {
    let field = |name: &str| replica.split(',').find_map(|field| field.strip_prefix(name)?.strip_prefix('='));
    let number = |name| field(name)?.parse::<u64>().ok();
    let answers = field("state") == Some("online") && number("lag").is_none_or(|lag| lag <= MAX_LAG);
    answers.then(|| number("offset").unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(fields: &str) -> Setup {
        Setup::read(&InfoDict::new(&fields.replace(' ', "\r\n")))
    }

    #[test]
    fn any_policy_but_noeviction_evicts_unless_memory_is_known_to_be_unlimited() {
        for (fields, eviction) in [
            ("maxmemory:100 maxmemory_policy:noeviction", None),
            ("maxmemory:100 maxmemory_policy:volatile-lrm", Some("volatile-lrm")),
            ("maxmemory:0 maxmemory_policy:volatile-lru", None),
            ("maxmemory_policy:volatile-lru", Some("volatile-lru")),
            ("maxmemory:100 cache_mode:cache", Some("cache")),
        ] {
            assert_eq!(read(fields).eviction(), eviction, "{fields}");
        }
        assert!(read("role:master").eviction_warning().is_some_and(|text| text.contains("names no maxmemory-policy")));
    }

    #[test]
    fn only_the_append_only_file_or_a_replica_that_answers_survives_a_restart() {
        for (fields, survives) in [
            ("aof_enabled:1", true),
            ("aof_enabled:0", false),
            ("role:master", false),
            ("aof_enabled:0 slave0:state=wait_bgsave,offset=0,lag=0 slave1:state=online,offset=7,lag=3", false),
            ("aof_enabled:0 slave0:state=online,offset=7,lag=9 slave1:state=online,offset=9,lag=1", true),
        ] {
            assert_eq!(read(fields).survives_restart(), survives, "{fields}");
        }
    }
}
